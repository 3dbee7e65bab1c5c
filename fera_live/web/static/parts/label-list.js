// The stored labels, the latest touch first.
import { ask } from "./api.js";
import { byId, make, redraw } from "./dom.js";
import { dateOf, say, SIDES } from "./site.js";

const PAGE_SIZE = 30;

export const describeLabel = (label) => say(label === "unclear" ? "label.unclear" : `priority.${label}`);

/** `onSelect` receives an item, `{ entry, label, details }`. `onLoad` is called after each change of the list. */
export function createLabelList(onSelect, onLoad) {
  let items = [];
  let count = 0;
  let limit = PAGE_SIZE;

  async function reload() {
    const answer = await ask(`labels?limit=${limit}`);
    if (answer) ({ touches: items, count } = answer);
    onLoad();
  }

  function render(selectedId) {
    const createButton = (item) => {
      const { entry, label, details } = item;
      const names = SIDES.map((side) => details[side]).filter(Boolean);
      const date = dateOf(entry.at, { dateStyle: "short", timeStyle: "short" });
      return make(
        "button",
        { onclick: () => onSelect(item), "aria-pressed": entry.id === selectedId },
        say("call.touch", { number: entry.number, ago: describeLabel(label) }),
        make("small", {}, [date, ...names].join(" · ")),
      );
    };
    const state = [selectedId, items.map(({ entry, label }) => [entry.id, label])];
    redraw(byId("labels"), state, () => items.map(createButton));
    byId("labelled").hidden = !items.length;
    byId("older").hidden = items.length >= count;
  }

  byId("older").onclick = () => {
    limit += PAGE_SIZE;
    reload();
  };
  reload();
  return { render, reload, getCount: () => count };
}
