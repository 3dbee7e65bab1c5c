// A button for each touch of the bout.
import { byId, make, redraw } from "./dom.js";
import { isMark } from "./focus.js";
import { lampDots } from "./lamps.js";

export function showTouches(entries, shown, onPick) {
  const chip = (entry) => {
    const outcome = entry.decided ? `${entry.score.left}–${entry.score.right}` : "?";
    return make(
      entry.is_removed ? "button.chip.removed" : entry.overruled ? "button.chip.overruled" : "button.chip",
      { onclick: () => onPick(entry), "aria-pressed": entry.id === shown?.id },
      make("span", {}, String(entry.number), lampDots(entry.lamps)),
      make("small", {}, isMark(entry) ? "–" : outcome),
    );
  };
  const state = entries.map(({ id, lamps, decided, overruled, score }) => [id, lamps, decided, overruled, score]);
  const list = byId("touches");
  if (redraw(list, [shown?.id, state], () => entries.map(chip))) {
    const { offsetLeft = 0, offsetTop = 0 } = list.querySelector("[aria-pressed=true]") ?? list.lastChild ?? {};
    list.scrollTo(offsetLeft - list.clientWidth / 2, offsetTop - list.clientHeight / 2);
  }
}
