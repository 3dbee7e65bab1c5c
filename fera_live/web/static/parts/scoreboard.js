// Names, score, cards, clock and lamps, laid out as on a scoring box. Given handlers, they are buttons.
import { make, redraw, write } from "./dom.js";
import { lampName } from "./lamps.js";
import { minutes, nameOf, say, SIDES } from "./site.js";

const LAMPS = ["on", "off_target"];

export function scoreboard(root, { onFencer, onLamp, onClock } = {}) {
  const part = (name, onclick, ...children) => make(`${onclick ? "button" : "div"}.${name}`, { onclick }, ...children);
  const [time, period] = [make("b"), make("small")];
  const clock = part("clock", onClock, time, period);
  const sides = SIDES.map((side) => {
    const [name, tokens, score] = [make("span.name"), make("span.tokens"), make("b.score")];
    const lamps = LAMPS.map((lamp) =>
      part(`lamp.${side}.${lamp}`, onLamp && (() => onLamp(side, lamp)), lampName(side, lamp)),
    );
    const fencer = part(`fencer.${side}`, onFencer && (() => onFencer(side)), name, tokens, score);
    root.append(fencer, make(`div.lamps.${side}`, {}, lamps));
    return { side, name, tokens, score, lamps };
  });
  root.append(clock);

  return function show(board) {
    for (const { side, name, tokens, score, lamps } of sides) {
      write(name, nameOf(board.names, side));
      write(score, board.score[side]);
      const held = [board.cards[side], board.appeals?.[side], board.draw === side];
      redraw(tokens, held, () => tokensOf(...held));
      LAMPS.forEach((lamp, index) => lamps[index].classList.toggle("lit", board.lamps?.[side] === lamp));
      lamps[0].parentNode.classList.toggle("unknown", board.lamps?.[side] === "unknown");
    }
    const timed = board.periods > 0 || board.boxed;
    write(time, timed ? minutes(Math.ceil(board.clock.left_s)) : say("kind.practice"));
    write(period, timed ? periodOf(board, Boolean(onClock)) : "");
    clock.classList.toggle("running", board.clock.running && !board.clock.resting);
    clock.classList.toggle("untimed", !timed);
  };
}

function tokensOf(cards, appeals, drawn) {
  return [
    ...cards.map((colour) => make(`i.card-${colour}`, { role: "img", "aria-label": say(`card.${colour}`) })),
    drawn && make("span.drawn", {}, say("bout.drawn")),
    appeals !== undefined && make("span.appeals", {}, say("bout.appeals", { count: appeals })),
  ];
}

function periodOf({ clock, periods, boxed, winner }, tappable) {
  if (clock.resting) return say("clock.rest");
  const extra = periods > 0 && clock.period > periods;
  const period = extra ? say("clock.extra") : periods > 1 && say("clock.period", { ...clock, periods });
  const idle = winner || !clock.left_s;
  const hint = boxed ? say("clock.boxed") : !idle && say(clock.running ? "clock.halt" : "clock.start");
  return [period, tappable && hint].filter(Boolean).join(" · ");
}
