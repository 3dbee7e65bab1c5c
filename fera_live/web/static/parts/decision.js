// The buttons under the referee's thumb.
import { byId, press, write } from "./dom.js";
import { nameOf, say, SIDES } from "./site.js";

const buttons = document.querySelectorAll("[data-decision]");

export function onDecision(decide) {
  for (const button of buttons) button.onclick = () => decide(button.dataset.decision);
}

/** `back` is the label of the one button that takes their place while the bout has moved on. */
export function showDecision({ bout, link }, target, back, redoAct) {
  const entry = target?.touch;
  for (const button of buttons) {
    const { decision } = button.dataset;
    const scores = SIDES.includes(decision);
    if (scores) write(button, say(target?.point ? `bout.add_${decision}` : `decision.${decision}`));
    press(button, entry?.decided === decision);
    button.disabled = !target || (target.point && !scores);
    // Not disabled: the referee may award a hit that covering the target turned white.
    button.classList.toggle("unlit", scores && Boolean(entry) && !["on", "unknown"].includes(entry.lamps[decision]));
    button.hidden = Boolean(back);
  }
  for (const [id, act] of Object.entries({ undo: bout.last_act?.act, redo: redoAct })) {
    Object.assign(byId(id), { hidden: Boolean(back), disabled: !act || (link && link !== "up") });
    write(byId(id).lastChild, act && described(act, bout));
  }
  write(byId("newer"), back);
}

function described({ type, side, decision, touch, colour, change }, { details, touches }) {
  if (touch) {
    const number = touches.find(({ id }) => id === touch)?.number ?? "";
    return say(`undo.${type}`, { number, decision: say(`decision.${decision ?? "undecided"}`) });
  }
  const values = {
    name: side && nameOf(details, side),
    card: colour && say(`card.${colour}`),
    change: change > 0 ? "+1" : "−1",
  };
  return say(`undo.${type}`, values);
}
