// The piste's corners and the lamps' regions, dragged into place on a picture.
import { clamp, isPressed, make, onDrag, percent, press, redraw, toggle } from "./dom.js";
import { say, site } from "./site.js";

const COLOURED = { left_on: [0.3, 0.2, 0.36, 0.28], right_on: [0.64, 0.2, 0.7, 0.28] };
const WHITE = { left_off_target: [0.42, 0.2, 0.47, 0.28], right_off_target: [0.53, 0.2, 0.58, 0.28] };
const PISTE = [
  [0.06, 0.62],
  [0.94, 0.62],
  [0.94, 0.9],
  [0.06, 0.9],
];
const SMALLEST = 0.005;
const LABELS_PX = 60; // with less room than this above a lamp, its label goes below
const SVG = "http://www.w3.org/2000/svg";

const rounded = (values) => values.map((value) => Math.round(1e4 * value) / 1e4);

/** Marks are kept in the camera's own picture, and drawn turned where `mirror` has turned that. */
export function markEditor(root, picture, lampButtons, onChange) {
  let marks = { piste: [], lamps: {}, mirror: false };
  let dragging = false;
  const last = { piste: PISTE, ...COLOURED, ...WHITE }; // so that a mark turned off by a slip comes back where it was
  const outline = document.createElementNS(SVG, "svg");
  const polygon = outline.appendChild(document.createElementNS(SVG, "polygon"));
  outline.setAttribute("viewBox", "0 0 1 1");
  outline.setAttribute("preserveAspectRatio", "none");
  const handles = make("div.handles");
  const sheet = make("div.sheet", {}, picture, outline, handles);
  const viewport = make("div.viewport", {}, sheet);
  const zoom = make("button.small", { id: "zoom" }, say("setup.zoom"));
  root.append(viewport, zoom);

  const turn = (x) => (marks.mirror ? 1 - x : x);
  const turnRegion = ([x1, y1, x2, y2]) => (marks.mirror ? [1 - x2, y1, 1 - x1, y2] : [x1, y1, x2, y2]);

  function change(fields) {
    show({ ...marks, ...fields });
    onChange(marks);
  }

  zoom.onclick = () => {
    toggle(zoom);
    viewport.style.height = isPressed(zoom) ? `${viewport.offsetHeight}px` : "";
    sheet.classList.toggle("zoomed", isPressed(zoom));
    handles.querySelector(".region")?.scrollIntoView({ block: "center", inline: "center" });
  };

  function markLamps(...groups) {
    change({ lamps: Object.fromEntries(groups.flatMap(Object.keys).map((name) => [name, last[name]])) });
  }

  const coloured = make("button", {}, say("setup.mark_coloured"));
  const white = make("button", {}, say("setup.mark_white"));
  coloured.onclick = () => (isPressed(coloured) ? markLamps() : markLamps(COLOURED));
  white.onclick = () => (isPressed(white) ? markLamps(COLOURED) : markLamps(COLOURED, WHITE));
  const whiteWarning = make("p.check.bad", { id: "white-warning", role: "status" }, say("setup.white_missing"));
  lampButtons.append(coloured, white);
  lampButtons.after(whiteWarning);

  /** `begin` gives a function that is told how far the finger has gone, in fractions of the picture. */
  function draggable(element, begin) {
    onDrag(element, (down) => {
      const { width, height } = sheet.getBoundingClientRect();
      const shift = begin();
      dragging = true;
      return {
        move(now) {
          shift((now.clientX - down.clientX) / width, (now.clientY - down.clientY) / height);
          place();
        },
        end() {
          dragging = false;
          onChange(marks);
        },
      };
    });
    return element;
  }

  function corner(index) {
    return draggable(make("i.corner", { "data-corner": index }), () => {
      const [x, y] = marks.piste[index];
      return (dx, dy) => (marks.piste[index] = rounded([turn(clamp(turn(x) + dx, 0, 1)), clamp(y + dy, 0, 1)]));
    });
  }

  function region(name) {
    const reshaping = (reshape) => () => {
      const before = turnRegion(marks.lamps[name]);
      return (dx, dy) => (marks.lamps[name] = rounded(turnRegion(reshape(before, dx, dy))));
    };
    const moved = ([x1, y1, x2, y2], dx, dy) => {
      [dx, dy] = [clamp(dx, -x1, 1 - x2), clamp(dy, -y1, 1 - y2)];
      return [x1 + dx, y1 + dy, x2 + dx, y2 + dy];
    };
    const resized = ([x1, y1, x2, y2], dx, dy) => [
      x1,
      y1,
      clamp(x2 + dx, x1 + SMALLEST, 1),
      clamp(y2 + dy, y1 + SMALLEST, 1),
    ];
    const label = make("span", {}, say(`region.${name}`));
    const grip = draggable(make("i.grip"), reshaping(resized));
    return draggable(make(`div.region.${name}`, { "data-region": name }, label, grip), reshaping(moved));
  }

  function place() {
    Object.assign(last, marks.lamps, marks.piste.length && { piste: marks.piste });
    sheet.classList.toggle("mirrored", marks.mirror);
    polygon.setAttribute("points", marks.piste.map(([x, y]) => `${turn(x)},${y}`).join(" "));
    for (const { dataset, style, classList } of handles.children) {
      if (dataset.corner) {
        const [x, y] = marks.piste[dataset.corner];
        Object.assign(style, { left: percent(turn(x)), top: percent(y) });
      } else {
        const [x1, y1, x2, y2] = turnRegion(marks.lamps[dataset.region]);
        classList.toggle("high", y1 * sheet.offsetHeight < LABELS_PX);
        Object.assign(style, {
          left: percent(x1),
          top: percent(y1),
          width: percent(x2 - x1),
          height: percent(y2 - y1),
        });
      }
    }
  }

  function show(given) {
    if (dragging) return;
    marks = structuredClone(given);
    const names = Object.keys(marks.lamps);
    redraw(handles, [marks.piste.length, names], () => [
      marks.piste.map((_, index) => corner(index)),
      names.map(region),
    ]);
    press(coloured, names.length);
    press(white, names.length > 2);
    whiteWarning.hidden = site.weapon !== "foil" || !names.length || Object.keys(WHITE).every((name) => marks.lamps[name]);
    place();
  }

  new ResizeObserver(place).observe(sheet);
  show(marks);
  return { show, change, togglePiste: () => change({ piste: marks.piste.length ? [] : last.piste }) };
}
