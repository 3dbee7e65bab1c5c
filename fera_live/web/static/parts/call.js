// The suggestion for one touch: what it is, how sure, and why.
import { byId, isPressed, press, redraw, toggle, write } from "./dom.js";
import { isMark } from "./focus.js";
import { lampDots } from "./lamps.js";
import { dateOf, minutes, say, SIDES } from "./site.js";

const AWAITED_S = 5; // a call or a clip that has not come by then is not coming
const CONFIDENCE = [
  [0.95, "confident"],
  [0.8, "fairly_sure"],
  [0, "unsure"],
];

const levelOf = (confidence) => CONFIDENCE.find(([least]) => confidence >= least)[1];

let last;
byId("why").onclick = () => {
  toggle(byId("why"));
  showCall(...last);
};

/** The side whose lamp was not seen, if the other's was. */
export function findUnknownSide({ lamps }) {
  const sides = SIDES.filter((side) => lamps[side] === "unknown");
  return sides.length === 1 ? sides[0] : undefined;
}

export const isYoung = (age_s) => age_s != null && age_s < AWAITED_S;

/** With no entry it says `moment.idle`. */
export function showCall(entry, moment) {
  if (entry?.id !== last?.[0]?.id) press(byId("why"), false);
  last = [entry, moment];
  const { old, age_s, agreement, trainee, uncounted } = moment;
  const told = entry?.suggestion;
  // Where the lamps alone decide, it is a fact: there is nothing to be sure or unsure of.
  const suggested =
    told && entry.contested && (told.point !== "unknown" || (told.priority !== "unknown" && !findUnknownSide(entry)));
  const explained = Boolean(told) && isPressed(byId("why"));

  byId("call").classList.toggle("old", Boolean(entry) && old);
  const when = entry && whenOf(entry, old, age_s);
  redraw(byId("when"), [when, entry?.lamps], () => (entry ? [lampDots(entry.lamps), when] : []));
  write(byId("point"), headline(entry, suggested, moment));
  byId("point").dataset.point = told?.point ?? "";
  write(byId("line"), entry?.hidden ? say(entry.shadowed ? "call.shadowed" : "call.hidden") : told?.call);
  write(byId("confidence"), suggested ? say(`call.${levelOf(told.confidence)}`) : "");
  byId("review").hidden = !(suggested && told.review);
  write(byId("decided"), entry?.decided && (uncounted ? say(`uncounted.${uncounted}`) : decidedOf(entry)));
  byId("decided").classList.toggle("warning", Boolean(uncounted));
  write(byId("opinion"), entry?.opinion && opinionOf(entry.opinion));
  byId("opinion").dataset.lean = entry?.opinion?.sure ? entry.opinion.lean : "";
  byId("why").hidden = !told;
  byId("reasons").hidden = !explained;
  write(byId("explanation"), told?.explanation);
  write(byId("articles"), told?.articles.join(", "));
  const counted = agreement.suggested ? (trainee ? "trainee_agreed" : "agreed") : trainee ? "trainee" : "untried";
  write(byId("agreement"), trainee || (explained && entry.contested) ? say(`call.${counted}`, agreement) : "");
}

function headline(entry, suggested, { idle, age_s }) {
  if (!entry) return idle;
  if (isMark(entry)) return say(entry.is_removed ? "call.removed" : "call.mark");
  if (entry.hidden) return say("decision.unknown");
  if (!entry.suggestion) return isYoung(age_s) || entry.needs_call ? "…" : say("call.missing");
  const { point, priority } = entry.suggestion;
  const unknownSide = findUnknownSide(entry);
  if (unknownSide && point === "unknown") return say(`call.check_${unknownSide}`);
  if (!suggested) return say(`decision.${point}`);
  // With both lamps unknown, as from a buzzer, there is a priority but no point.
  return say("call.suggests", { point: say(point === "unknown" ? `priority.${priority}` : `decision.${point}`) });
}

function opinionOf({ lean, sure, confidence }) {
  const level = say(`call.${levelOf(sure ? confidence : 0)}`);
  return say(sure ? "call.opinion" : "call.opinion_unsure", { priority: say(`priority.${lean}`), level });
}

function whenOf({ number, at, position_s, hit_time_s, is_added, is_removed, last_correction, is_swapped, is_clip_partial }, old, age_s) {
  let ago = dateOf(at, { timeStyle: "medium" });
  if (age_s != null && age_s < 120) ago = say(age_s < 2 ? "call.just_now" : "call.ago", { seconds: age_s });
  // A touch that was added with no frame has only its neighbour's time.
  if (position_s != null)
    ago = is_added && hit_time_s === null ? say("call.no_position") : say("call.position", { time: minutes(position_s) });
  const correction = !is_removed && (is_added ? "added" : last_correction && "corrected");
  const notes = [
    correction && say(`correction.${correction}`),
    is_swapped && say("call.swapped"),
    is_clip_partial && say("call.partial_clip"),
  ];
  return [say(old ? "call.earlier" : "call.touch", { number, ago }), ...notes.filter(Boolean)].join(" · ");
}

function decidedOf({ decided, decided_by, overruled }) {
  const how = overruled ? "overruled" : decided_by === "box" ? "by_box" : "decided";
  return say(`call.${how}`, { decision: say(`decision.${decided}`) });
}
