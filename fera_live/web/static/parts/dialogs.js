// What a referee needs less often than every touch: cards, appeals, the bout's details and the clock.
import { ask, control, toast } from "./api.js";
import { make } from "./dom.js";
import { nameOf, say, SIDES } from "./site.js";

const KINDS = ["pool", "elimination", "veterans", "practice"];

export function openDialog(title, ...content) {
  document.querySelector("dialog")?.remove();
  const close = make("button.small", { type: "button", onclick: () => dialog.close() }, say("dialog.close"));
  const dialog = make(
    "dialog",
    { onclose: () => dialog.remove() },
    make("div.title", {}, make("h2", {}, title), close),
  );
  dialog.append(make("div.column", {}, ...content));
  document.body.appendChild(dialog).showModal();
  return dialog;
}

/** A dialog whose buttons act on that bout. It does not outlive it: see closeStaleDialog. */
export function openBoutDialog(boutId, title, ...content) {
  const dialog = openDialog(title, ...content);
  dialog.dataset.bout = boutId;
  return dialog;
}

export function closeStaleDialog(currentBoutId) {
  const dialog = document.querySelector(`dialog[open][data-bout]:not([data-bout="${currentBoutId}"])`);
  if (!dialog) return;
  dialog.close();
  // A dialog that is erasing its own bout has caused the change.
  if (!dialog.querySelector(".erase:disabled")) toast(say("dialog.stale"));
}

const taken = async (answer, then = () => {}) => {
  if ((await answer) === undefined) return false;
  then();
  return true;
};

/** A button that closes its dialog once `request` says that the laptop has taken it. */
function choice(name, label, request, disabled = false) {
  async function onclick({ currentTarget: button }) {
    button.disabled = true;
    if (await request()) button.closest("dialog")?.close();
    button.disabled = false;
  }
  return make(name, { onclick, disabled, type: "button" }, label);
}

const row = (...children) => make("div.row.even", {}, ...children);
const field = (key, input) => make("label.field", {}, make("span", {}, say(key)), input);

export function fencerDialog({ id, details, sheet, format }, side, boxed, act) {
  const acting = (name, label, fields, disabled) => choice(name, say(label), () => act({ side, ...fields }), disabled);
  const card = (colour, disabled) =>
    acting(`button.give-${colour}`, `card.${colour}`, { type: "Card", colour }, disabled);
  const point = (label, change, disabled) => acting("button", label, { type: "Point", change }, boxed || disabled);
  const appeal = (label, upheld) => acting("button", label, { type: "Appeal", upheld }, !sheet.appeals[side]);
  const isPassivityRuledOut =
    boxed || Boolean(sheet.winner) || SIDES.every((fencer) => sheet.score[fencer] + 1 === format.hits);
  openBoutDialog(
    id,
    nameOf(details, side),
    row(card("yellow", sheet.cards[side].length > 0), card("red"), card("black")),
    make("p.hint", {}, say("dialog.cards_hint")),
    row(choice("button", say("dialog.passivity_red"), () => act({ type: "PassivityRed" }), isPassivityRuledOut)),
    row(point("dialog.add_point", 1, Boolean(sheet.winner)), point("dialog.take_point", -1, !sheet.score[side])),
    format.appeals > 0 && [
      row(appeal("dialog.upheld", true), appeal("dialog.rejected", false)),
      make("p.hint", {}, say("dialog.appeals_hint", { count: sheet.appeals[side] })),
    ],
  );
}

function detailsForm(details) {
  const names = SIDES.map((side) => make("input", { value: details[side], maxLength: 60, autocomplete: "off" }));
  const kind = make(
    "select",
    {},
    KINDS.map((value) => make("option", { value }, say(`kind.${value}_long`))),
  );
  const trainee = make("input", { type: "checkbox", checked: details.trainee });
  kind.value = details.kind;
  for (const input of names) {
    input.onkeyup = ({ key }) => key === "Enter" && input.closest("dialog").querySelector(".primary").click();
  }
  const read = () => ({ left: names[0].value, right: names[1].value, kind: kind.value, trainee: trainee.checked });
  return {
    fields: [
      row(SIDES.map((side, index) => field(`side.${side}`, names[index]))),
      field("dialog.format", kind),
      make("label.tick", {}, trainee, say("dialog.trainee")),
    ],
    read,
    readChanges: () => Object.fromEntries(Object.entries(read()).filter(([key, value]) => value !== details[key])),
  };
}

/** `draft` is what was already typed. If a box or a tablet begins the bout first, the laptop decides what it means. */
export function nextBoutDialog(bout, onBegun, draft = {}) {
  const { fields, read } = detailsForm({ ...bout.details, left: "", right: "", ...draft });
  const begin = () => taken(ask(`bouts/${bout.id}/next`, "POST", read()), onBegun);
  openDialog(say("dialog.next_bout"), fields, choice("button.primary", say("dialog.begin"), begin));
}

function clockForm({ id, format, sheet }, clock) {
  const number = (value, min, max) => make("input", { type: "number", inputMode: "numeric", value, min, max });
  const left_s = clock.resting ? 0 : clock.left_s; // of the period that the rest follows
  const [minutes, seconds] = [number(Math.floor(left_s / 60), 0, 9), number(left_s % 60, 0, 59)];
  const period = number(clock.period, 1, format.periods + Boolean(sheet.draw));
  const inputs = [minutes, seconds, period];
  const read = () => ({ period: Number(period.value || 1), left_s: 60 * minutes.value + Number(seconds.value) });
  const form = {
    fields: [
      field("dialog.minutes", minutes),
      field("dialog.seconds", seconds),
      format.periods > 1 && field("dialog.period", period),
    ],
    isEdited: false,
    validate: () => inputs.every((input) => input.reportValidity()),
    send: () => taken(control("SetClock", read(), id)),
  };
  for (const input of inputs) input.oninput = () => (form.isEdited = true);
  return form;
}

/** `status` is the piste's, if this is the bout under way. */
export function boutDialog(bout, status, { onSaved, onDeleted, onNext, onKeys, onAddTouch }) {
  const { fields, readChanges } = detailsForm(bout.details);
  const clock = status && !status.boxed && bout.format.periods > 0 ? clockForm(bout, status.clock) : null;
  // Only what was edited here is sent, so what another tablet has saved meanwhile stays.
  async function save(setsClock = clock?.isEdited) {
    if (setsClock && !clock.validate()) return false;
    const changes = readChanges();
    if (Object.keys(changes).length && !(await taken(ask(`bouts/${bout.id}`, "PUT", changes), onSaved))) return false;
    return !setsClock || clock.send();
  }
  function erase() {
    const request = () => taken(ask(`bouts/${bout.id}`, "DELETE"), onDeleted);
    const button = choice("button.give-red.erase", say("dialog.delete_sure"), request);
    const hint = make("p", {}, say("dialog.delete_hint", { count: bout.touch_count }));
    openBoutDialog(bout.id, say("dialog.delete"), hint, button);
  }
  const opener = (key, onclick) => make("button", { onclick }, say(key));
  const saveThen = (open) => async () => (await save()) && dialog.open && open();
  const dialog = openBoutDialog(
    bout.id,
    say("dialog.this_bout"),
    fields,
    row(
      choice("button.primary", say("dialog.save"), save),
      status && opener("dialog.next_bout", () => onNext(readChanges())),
    ),
    clock && [
      make("hr"),
      row(
        clock.fields,
        choice("button", say("dialog.set_clock"), () => save(true)),
      ),
    ],
    make("hr"),
    row(
      opener("correction.add", saveThen(onAddTouch)),
      make("a.button", { href: `bouts/${bout.id}/export`, download: "" }, say("bout.spreadsheet")),
      opener("keys.title", saveThen(onKeys)),
      opener("dialog.delete", erase),
    ),
  );
}
