// A pedal or a clicker is a keyboard to the browser. Any of its keys can be given to any action.
import { openDialog } from "./dialogs.js";
import { make, press } from "./dom.js";
import { say } from "./site.js";

// Clickers send the page keys or the arrows, and B or a full stop to blank the screen.
const USUAL = {
  left: ["ArrowLeft", "PageUp"],
  none: ["ArrowDown", "b", "."],
  right: ["ArrowRight", "PageDown"],
  annulled: ["x"],
  undo: ["u", "Backspace"],
  redo: ["y"],
  clock: [" "],
  replay_now: ["r", "ArrowUp"],
  play: ["p"],
  back: ["n"],
  forward: ["m"],
  left_on: ["a"],
  left_off_target: ["s"],
  right_off_target: ["k"],
  right_on: ["l"],
};
const REPEATING = ["back", "forward"];

const usual = Object.fromEntries(Object.entries(USUAL).flatMap(([action, keys]) => keys.map((key) => [key, action])));
const bindings = () => ({ ...usual, ...JSON.parse(localStorage.keys ?? "{}"), Escape: undefined });
const keyOf = ({ key }) => (key.length === 1 ? key.toLowerCase() : key);

export const keyed = (names, action) => Object.fromEntries(names.map((name) => [name, () => action(name)]));

/** A press for which `isRepeated(event, action)` holds is dropped, as is a held key, unless it steps frames. */
export function listenForKeys(actions, isRepeated = () => false) {
  addEventListener("keydown", (event) => {
    const action = bindings()[keyOf(event)];
    if (!actions[action] || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]"))
      return;
    event.preventDefault();
    // Or the space bar would also press the button that was last tapped.
    document.activeElement?.blur();
    if (REPEATING.includes(action) || !(event.repeat || isRepeated(event, action))) actions[action]();
  });
}

export function keysDialog() {
  let learning = null;
  const names = { " ": say("keys.space"), ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓" };
  const rows = Object.keys(USUAL).map((action) => {
    const keys = Object.entries(bindings()).filter(([, bound]) => bound === action);
    const shown = keys.map(([key]) => make("kbd", {}, names[key] ?? (key.length === 1 ? key.toUpperCase() : key)));
    const onclick = () => {
      learning = action;
      for (const each of rows) press(each, each === row);
    };
    const row = make("button.binding", { onclick }, make("span", {}, say(`keys.${action}`)), shown);
    return row;
  });
  const reset = make("button", {}, say("keys.reset"));
  reset.onclick = () => {
    localStorage.removeItem("keys");
    keysDialog();
  };
  const dialog = openDialog(
    say("keys.title"),
    make("p.hint", {}, say("keys.hint")),
    make("div.bindings", {}, rows),
    reset,
  );
  dialog.onkeydown = (event) => {
    if (!learning) return;
    event.preventDefault();
    if (event.key !== "Escape")
      localStorage.keys = JSON.stringify({ ...JSON.parse(localStorage.keys ?? "{}"), [keyOf(event)]: learning });
    keysDialog();
  };
}
