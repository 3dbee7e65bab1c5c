// Text only ever goes in as text nodes, so a name cannot become markup.
export const byId = (id) => document.getElementById(id);

/** Builds an element, as in make("button.small", { onclick }, "Why?"). */
export function make(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(properties)) {
    if (key.includes("-") || key === "role") element.setAttribute(key, value);
    else if (key === "style") Object.assign(element.style, value);
    else element[key] = value;
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

/** An element with no text is hidden. */
export function write(element, text) {
  if (element.textContent !== String(text ?? "")) element.textContent = text ?? "";
  element.hidden = element.textContent === "";
}

export const press = (button, pressed) => button.setAttribute("aria-pressed", Boolean(pressed));
export const isPressed = (button) => button.getAttribute("aria-pressed") === "true";
export const toggle = (button) => press(button, !isPressed(button));

const drawn = new WeakMap();

/** Rebuilds the children only when `state` changes, so that no button is replaced under a finger. */
export function redraw(element, state, build) {
  const key = JSON.stringify(state);
  if (drawn.get(element) === key) return false;
  drawn.set(element, key);
  element.replaceChildren(...build().flat().filter(Boolean));
  return true;
}

export const percent = (share) => `${100 * share}%`;
export const clamp = (value, least, most) => Math.min(most, Math.max(least, value));

/** Follows one finger or the mouse from where it comes down on the element. */
export function onDrag(element, begin) {
  element.onpointerdown = (down) => {
    down.stopPropagation();
    down.preventDefault();
    const { move, end } = begin(down);
    element.setPointerCapture(down.pointerId);
    element.onpointermove = move;
    element.onlostpointercapture = () => {
      element.onpointermove = element.onlostpointercapture = null;
      end?.();
    };
  };
}

/** Fills a list from { value: label }, unless the user has it open. */
export function offer(select, labels, chosen = select.value) {
  if (document.activeElement === select) return;
  select.replaceChildren(...Object.entries(labels).map(([value, label]) => make("option", { value }, label)));
  select.value = chosen;
}

export function showCheck(element, good, text) {
  write(element, text);
  element.classList.toggle("bad", !good);
}
