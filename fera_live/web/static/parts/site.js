// What the laptop says of itself, and the page's words in its language.
export const site = await (await fetch("site.json")).json();
export const SIDES = ["left", "right"];

export function say(key, values = {}) {
  const text = key.split(".").reduce((table, name) => table[name], site.words);
  return text.replace(/{(\w+)}/g, (_, name) => values[name]);
}

export const nameOf = (names, side) => names[side] || say(`side.${side}`);

export const minutes = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

export const dateOf = (unix, options) => new Date(1000 * unix).toLocaleString(site.words.locale, options);

document.documentElement.lang = site.language;
for (const each of document.querySelectorAll("[data-say]")) each.textContent = say(each.dataset.say);
for (const each of document.querySelectorAll("[data-label]")) {
  each.setAttribute("aria-label", (each.placeholder = say(each.dataset.label)));
}
