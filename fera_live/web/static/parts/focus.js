// Which touch the referee's page shows, and what a tap or a key on a decision then means. It touches nothing.
//
// `view` is the laptop's, with no `status` for a bout from the history. `study` is the touch that the user has
// taken up, if any: { entry, newest }, where `newest` is the id of the newest touch at that moment.

export const isMark = (entry) => Object.values(entry.lamps).every((lamp) => lamp === "none");

/** Lamps that are not yet a touch. */
export const pendingLamps = ({ status }) => (status?.lamps && !status.lamps.test ? status.lamps : null);

const find = ({ bout }, id) => bout.touches.find((entry) => entry.id === id);

export function shownTouch(view, study) {
  if (study) return find(view, study.entry.id) ?? study.entry;
  return view.status && !pendingLamps(view) ? view.bout.touches.findLast((entry) => !entry.is_removed) : undefined;
}

/** Whether the bout has moved on from the touch under study. Its buttons would then be tapped for the wrong one. */
export function isOvertaken(view, study) {
  if (!view.status || !study) return false;
  return Boolean(pendingLamps(view)) || view.bout.touches.at(-1)?.id !== study.newest || !find(view, study.entry.id);
}

/**
 * One of { touch }, to decide it; { lamps_s }, to decide the touch that those lamps are about to become;
 * { point: true }, to add a point that no touch gave; and null, where a decision could only be a mistake.
 */
export function targetOf(view, study, byKey = false) {
  const { status, bout, link } = view;
  const studied = study && !isMark(study.entry) ? find(view, study.entry.id) : undefined;
  // Arrow keys also scroll, and must not rewrite a stored bout.
  if (!status) return studied && !byKey ? { touch: studied } : null;
  if (link !== "up") return null;
  // A key is pressed without looking, so it is never meant for an earlier touch.
  const meansStudied = byKey ? studied === bout.touches.at(-1) && !pendingLamps(view) : !isOvertaken(view, study);
  if (studied && meansStudied) return { touch: studied };
  const newest = shownTouch(view, null);
  if (study && !byKey && (isOvertaken(view, study) || study.entry.id !== newest?.id)) return null;
  if (pendingLamps(view)) return { lamps_s: status.lamps.t };
  // After "Replay now" the newest is that replay, and the touch before it is no longer on the screen.
  if (status.deciding && status.deciding === newest?.id) return { touch: newest };
  return studied || status.boxed || bout.sheet.winner ? null : { point: true };
}
