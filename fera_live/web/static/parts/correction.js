// Controls that correct the touch on the screen. A lamp that was not seen gets its buttons even while the rest is closed.
import { toast } from "./api.js";
import { openBoutDialog } from "./dialogs.js";
import { byId, make, press, redraw, write } from "./dom.js";
import { isMark } from "./focus.js";
import { lampName } from "./lamps.js";
import { say, SIDES } from "./site.js";

const LAMP_STATES = { foil: ["none", "off_target", "on"], sabre: ["none", "on"] };

const createButton = (key, onclick, properties = {}, values = {}) =>
  make("button", { onclick, ...properties }, say(key, values));

/** Calls `callback` with the clip time of the paused frame, or tells the user to pause. */
function withPausedFrame(replay, callback) {
  const clipTime = replay.getPausedTime();
  if (clipTime === undefined) toast(say("correction.pause_first"));
  else callback(clipTime);
}

function createLampRow(entry, side, correct) {
  const buttons = LAMP_STATES[entry.weapon].map((lamp) =>
    createButton(`correction.${lamp}`, () => correct({ lamps: { [side]: lamp } }), {
      className: lamp,
      "aria-label": lampName(side, lamp),
      "aria-pressed": entry.lamps[side] === lamp,
    }),
  );
  return make(`div.lamp-row.${side}`, {}, make("b", {}, say(`side.${side}`)), make("div.group", {}, buttons));
}

function createActionRows(entry, correct, { replay, onUndo, onAdd }) {
  const setHitTime = () => withPausedFrame(replay, (clipTime) => correct({ clip_time_s: clipTime }));
  const remove = () => correct({ lamps: { left: "none", right: "none" } });
  const needsTime = entry.clip && entry.hit_time_s === null;
  return [
    needsTime && make("p.hint", {}, say("correction.needs_time")),
    make(
      "div.actions",
      {},
      createButton("correction.set_time", setHitTime, { disabled: !entry.clip, className: needsTime ? "warning" : "" }),
      createButton("correction.remove", remove, { disabled: isMark(entry) }),
      createButton("correction.undo", () => onUndo(entry.last_correction), { disabled: !entry.last_correction }),
      createButton("correction.add", onAdd),
    ),
  ];
}

/** `handlers` is { replay, act, onUndo, onAdd }. With `isOffline`, the controls are disabled. */
export function showCorrection(entry, isOpen, isOffline, handlers) {
  const [panel, opener] = [byId("correction"), byId("correct")];
  const openerKey = isOpen ? "done" : entry && isMark(entry) && !entry.is_removed ? "from_mark" : "open";
  write(opener, entry && say(`correction.${openerKey}`));
  press(opener, isOpen);
  const sides = entry ? SIDES.filter((side) => isOpen || entry.lamps[side] === "unknown") : [];
  panel.hidden = !sides.length;
  panel.disabled = isOffline;
  panel.classList.toggle("open", isOpen);
  const correct = (fields) => handlers.act({ type: "Correct", touch: entry.id, ...fields });
  const { id, lamps, clip, hit_time_s, last_correction } = entry ?? {};
  redraw(panel, [isOpen, id, lamps, clip, hit_time_s, last_correction], () => [
    sides.map((side) => createLampRow(entry, side, correct)),
    isOpen && createActionRows(entry, correct, handlers),
  ]);
}

/** Asks where a missed touch belongs. `onReplayNow` is null for a bout from the history. */
export function openAddTouchDialog(boutId, entry, replay, onAdd, onReplayNow) {
  const createOption = (key, action) => {
    const onclick = () => {
      dialog.close();
      action();
    };
    return createButton(`correction.${key}`, onclick, {}, entry);
  };
  const addAtFrame = () => withPausedFrame(replay, (clipTime) => onAdd({ neighbour: entry.id, clip_time_s: clipTime }));
  const dialog = openBoutDialog(
    boutId,
    say("correction.add_title"),
    onReplayNow && createOption("add_now", onReplayNow),
    entry?.clip && createOption("add_at_frame", addAtFrame),
    make("p.hint", {}, say("correction.no_video")),
    entry && createOption("add_before", () => onAdd({ neighbour: entry.id })),
    createOption("add_last", () => onAdd({})),
  );
}
