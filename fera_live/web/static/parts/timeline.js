// Under the replay: each fencer's moves, who held the priority, the lamps, the hit and the deciding moment.
// Dragging it scrubs.
import { clamp, make, onDrag, percent } from "./dom.js";
import { lampName } from "./lamps.js";
import { say, SIDES } from "./site.js";

// Steps are too short for words, so each shows which way along the piste the left or the right fencer went.
const ARROWS = { step_forward: "→←", step_backward: "←→", half_step_forward: "›‹", half_step_backward: "‹›" };

const FRAME_STEPS = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, Home: -Infinity, End: Infinity };

export function timeline(onScrub, onStep) {
  const playhead = make("i.playhead");
  const lanes = make("div.lanes", { role: "slider", tabIndex: 0, "aria-label": say("replay.position") });
  const labels = ["side.left", "replay.priority", "side.right"].map((key) => make("span", {}, say(key)));
  const attending = make("span", {}, say("replay.attention"));
  let [from, to] = [0, 1];
  const share = (t) => clamp((t - from) / (to - from), 0, 1);

  onDrag(lanes, (down) => {
    const { left, width } = lanes.getBoundingClientRect();
    const move = ({ clientX }) => onScrub(from + clamp((clientX - left) / width, 0, 1) * (to - from));
    move(down);
    // After a finger, the arrows are a pedal's, and must still decide.
    if (down.pointerType === "mouse") lanes.focus({ preventScroll: true });
    return { move };
  });
  lanes.onmousedown = (event) => event.preventDefault();
  lanes.onkeydown = (event) => {
    if (!FRAME_STEPS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    event.stopPropagation();
    onStep(FRAME_STEPS[event.key]);
  };

  function bar(kind, { start_s, end_s }, label, title = label) {
    const style = { left: percent(share(start_s)), width: percent(share(end_s) - share(start_s)) };
    return end_s > from && make(`span.bar.${kind}`, { style, title }, label);
  }

  function pin(kind, t, title) {
    return t >= from && make(`i.pin.${kind}`, { style: { left: percent(share(t)) }, title });
  }

  function draw(overlay, start_s) {
    lanes.replaceChildren(...labels.map(() => make("div.lane")), playhead);
    attending.hidden = !overlay?.look;
    if (!overlay) return lanes.blur();
    [from, to] = [start_s, overlay.frames_s.at(-1)];
    const [left, priority, right] = lanes.children;
    const add = (lane, parts) => lane.append(...parts.filter(Boolean));
    SIDES.forEach((side, index) => {
      const bars = overlay.moves[side].map((move) => {
        const words = (short) => move.moves.map((name) => short?.[name]?.[index] ?? say(`move.${name}`));
        return bar(`${side}.${move.moves.join(".")}`, move, words(ARROWS).join(" "), words().join(" + "));
      });
      const lit = overlay.lamps[side];
      const lamp = lit && pin(`${side}.${lit.lamp}`, lit.time_s, lampName(side, lit.lamp));
      add([left, right][index], [...bars, lamp]);
    });
    const holder = ({ side }) => say(overlay.guessed ? "replay.guess" : `side.${side}`, { side: say(`side.${side}`) });
    add(priority, [
      ...overlay.priority.map((held) =>
        bar(`held.${held.side}${overlay.guessed ? ".guessed" : ""}`, held, holder(held)),
      ),
      overlay.deciding_s !== null && pin("deciding", overlay.deciding_s, say("replay.deciding")),
    ]);
    if (overlay.hit_time_s !== null) {
      const style = { left: percent(share(overlay.hit_time_s)) };
      playhead.before(make("i.hit-marker", { style, title: say("replay.hit") }));
    }
    if (overlay.look) playhead.before(make("div.lane", { id: "attention" }, attentionBars(overlay.look)));
  }

  function attentionBars({ times_s, attention }) {
    const half_s = (times_s.at(-1) - times_s[0]) / (times_s.length - 1) / 2;
    return times_s.map((t, index) => {
      const column = bar("attention", { start_s: t - half_s, end_s: t + half_s }, "");
      if (column) column.style.height = percent(attention[index] / Math.max(...attention));
      return column;
    });
  }

  function point(t) {
    playhead.style.left = percent(share(t));
    lanes.setAttribute("aria-valuenow", Math.round(100 * share(t)));
  }

  draw(null);
  return { element: make("div.timeline", {}, make("div.labels", {}, labels, attending), lanes), draw, point };
}
