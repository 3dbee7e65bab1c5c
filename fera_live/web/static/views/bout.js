// The referee's page: the bout under way or, with ?bout=, one from the history.
import { ask, control, toast } from "../parts/api.js";
import { stayAwake } from "../parts/awake.js";
import { findUnknownSide, isYoung, showCall } from "../parts/call.js";
import { openAddTouchDialog, showCorrection } from "../parts/correction.js";
import { onDecision, showDecision } from "../parts/decision.js";
import { boutDialog, closeStaleDialog, fencerDialog, nextBoutDialog } from "../parts/dialogs.js";
import { byId, isPressed, press, toggle } from "../parts/dom.js";
import { isOvertaken, pendingLamps, shownTouch, targetOf } from "../parts/focus.js";
import { showHeader, showStatus, showVideoStatus } from "../parts/header.js";
import { keyed, keysDialog, listenForKeys } from "../parts/keys.js";
import { connect } from "../parts/link.js";
import { showNotice } from "../parts/notice.js";
import { player } from "../parts/player.js";
import { RedoStack } from "../parts/redo.js";
import { scoreboard } from "../parts/scoreboard.js";
import { say, SIDES } from "../parts/site.js";
import { getInputTime, ignoreDoubleTaps, isRepeatedKey } from "../parts/taps.js";
import { showTouches } from "../parts/touches.js";

const SAME_TOUCH_S = 0.5;
const CALL_POLL_MS = 250;
const REACTION_MS = 1000; // a tap so soon after the clock has stopped was meant to halt it

const query = new URLSearchParams(location.search);
const past = Number(query.get("bout"));
const view = {};
let study = null;
let early = null; // a decision that was given between a lamp and its touch
let reloadCount = 0;
let reloadTimer;
let correctingId = null; // the touch whose correction controls are open
let knownIds = null; // while a missed touch is being added: the touches from before it
let lastClock = null;
let stoppedAt = -Infinity; // when this page saw the clock stop
const redoStack = new RedoStack();
const pendingActs = new Map();

const listed = () => view.bout.touches.filter((entry) => entry.overruled || !isPressed(byId("only-overruled")));

/** No new touch displaces the one that is taken up. With none, the page follows the bout. */
function takeUp(entry) {
  const wanted = entry ?? (past ? listed()[0] : undefined);
  if (wanted?.id !== correctingId) correctingId = null;
  study = wanted ? { entry: wanted, newest: view.bout.touches.at(-1)?.id } : null;
  render();
}

async function reload() {
  if (!past) return;
  clearTimeout(reloadTimer);
  const sequence = ++reloadCount;
  const answer = await ask(`bouts/${past}`);
  if (sequence !== reloadCount) return; // a later reload has superseded it
  Object.assign(view, answer);
  // Nothing is pushed to a stored bout's page, so it polls for the call of a corrected touch.
  if (answer?.bout.touches.some(({ needs_call }) => needs_call)) reloadTimer = setTimeout(reload, CALL_POLL_MS);
  if (view.bout) takeUp(study && findStudied());
}

/** The touch under study or, if it was added and then undone, the one before it. */
function findStudied() {
  const { touches } = view.bout;
  const { id, number } = study.entry;
  return touches.find((entry) => entry.id === id) ?? touches.findLast((entry) => entry.number < number);
}

/** Gives the laptop's answer, or undefined if it did not take it. */
async function change(path, method, body, boutId = view.bout.id) {
  const answer = await ask(`bouts/${boutId}/${path}`, method, body);
  await reload();
  return answer;
}

/** Gives whether the laptop took it. An act that is tapped again while the laptop is slow to answer is sent once. */
async function act(fields, boutId = view.bout.id) {
  const signature = JSON.stringify([boutId, fields]);
  if (!pendingActs.has(signature)) {
    const request = change(`acts?key=${crypto.getRandomValues(new BigUint64Array(1))[0]}`, "POST", fields, boutId);
    pendingActs.set(signature, request);
    request.finally(() => pendingActs.delete(signature));
  }
  return (await pendingActs.get(signature)) !== undefined;
}

const follow = () => takeUp(null);
const nextBout = (draft) => nextBoutDialog(view.bout, follow, draft);

async function undo() {
  const { bout } = view;
  if (byId("undo").disabled || (await change(`acts/${bout.last_act.id}`, "DELETE")) === undefined) return;
  redoStack.push(bout);
  render();
}

async function redo() {
  if (byId("redo").disabled) return;
  await redoStack.redo((fields, key) => change(`acts?key=${key}`, "POST", fields));
  render();
}

async function decide(decision, target) {
  if (target?.touch) {
    if ((await act({ type: "Decide", touch: target.touch.id, decision })) && !past) follow();
  } else if (target?.point) {
    if (SIDES.includes(decision)) act({ type: "Point", side: decision, change: 1 });
  } else if (target) {
    early = { decision, ...target };
    follow();
  }
}

function settleEarly() {
  if (!early || (view.link === "up" && pendingLamps(view))) return;
  const { decision, lamps_s } = early;
  const touch = view.bout.touches.find(({ id }) => id === view.status.deciding);
  early = null;
  if (view.link === "up" && Math.abs(touch?.time_s - lamps_s) < SAME_TOUCH_S) decide(decision, { touch });
}

function switchClock() {
  const { clock, boxed } = view.status;
  if (boxed) return;
  if (!view.bout.format.periods) return edit();
  if (clock.resting) return toast(say("clock.resting"));
  const running = !clock.running && getInputTime() - stoppedAt > REACTION_MS;
  control("RunClock", { running }, view.bout.id);
  if (running) follow();
}

/** A lamp or another tablet can stop the clock just before the referee's own tap to halt it. */
function watchClock(clock) {
  if (lastClock?.period !== clock.period) stoppedAt = -Infinity;
  else if (lastClock.running && !clock.running) stoppedAt = performance.now();
  lastClock = clock;
}

function edit() {
  const onDeleted = past ? () => location.assign("history.html") : follow;
  const handlers = { onSaved: reload, onDeleted, onNext: nextBout, onKeys: keysDialog, onAddTouch: addMissedTouch };
  boutDialog(view.bout, view.status, handlers);
}

function replayNow() {
  follow();
  return control("ReplayNow");
}

function openCorrection(entry) {
  correctingId = entry.id;
  takeUp(entry);
  document.querySelector("main").scrollTo(0, 0); // in portrait, the open controls are not pinned
}

function toggleCorrection() {
  if (!correctingId) return openCorrection(shownTouch(view, study));
  correctingId = null;
  if (past) render();
  else follow();
}

/** The new touch opens for correction when it arrives, which on the live page is after the answer. */
function addMissedTouch() {
  async function expectTouch(sendRequest) {
    knownIds = new Set(view.bout.touches.map(({ id }) => id));
    if (!(await sendRequest())) knownIds = null;
  }
  const onAdd = (fields) => expectTouch(() => act({ type: "AddTouch", ...fields }));
  const onReplayNow = () => expectTouch(async () => (await replayNow()) !== undefined);
  openAddTouchDialog(view.bout.id, shownTouch(view, study), replay, onAdd, past ? null : onReplayNow);
}

function render() {
  const { bout, status, agreement, link } = view;
  if (link) showStatus(view);
  else if (bout) showVideoStatus(bout);
  document.body.classList.toggle("empty", !bout);
  if (!bout) return;
  closeStaleDialog(bout.id);
  redoStack.update(bout);
  if (status) watchClock(status.clock);
  settleEarly();
  const added = knownIds && bout.touches.find(({ id }) => !knownIds.has(id));
  if (added) {
    knownIds = null;
    return openCorrection(added);
  }
  if (study?.entry.is_added && !bout.touches.some(({ id }) => id === study.entry.id)) return follow(); // undone
  const newest = bout.touches.findLast(({ is_removed }) => !is_removed);
  const [entry, lit] = [shownTouch(view, study), Boolean(pendingLamps(view))];
  if (study) study.entry = entry;
  const isNewest = !past && entry === newest;
  const age_s = isNewest ? status.age_s : null;
  const current = link === "up" && status.current && !lit;
  const liveLamps = link === "up" ? (status.lamps?.lit ?? (current ? newest.lamps : null)) : null;
  showBoard({
    ...bout.sheet,
    names: bout.details,
    appeals: bout.format.appeals ? bout.sheet.appeals : null,
    periods: bout.format.periods,
    clock: (status ?? bout).clock,
    boxed: status?.boxed,
    lamps: past ? entry?.lamps : liveLamps,
  });
  const idle = lit ? "…" : say(past ? "call.no_touches" : "call.waiting");
  const uncounted = bout.touches.includes(entry) && bout.sheet.uncounted[entry.number];
  const { trainee } = bout.details;
  showCall(entry, { old: !past && !(isNewest && current), age_s, idle, agreement, trainee, uncounted });
  showCorrection(entry, Boolean(correctingId), Boolean(link) && link !== "up", {
    replay,
    act,
    onUndo: (actId) => change(`acts/${actId}`, "DELETE"),
    onAdd: addMissedTouch,
  });
  replay.show(entry, entry && say(isYoung(age_s) ? "replay.coming" : "replay.none"));
  showTouches(listed(), entry, takeUp);
  showNotice(bout, status, act, () => nextBout());
  byId("notice").inert = Boolean(link) && link !== "up"; // another tablet may have answered it
  showDecision(
    view,
    targetOf(view, study),
    isOvertaken(view, study) ? say(lit || newest ? "bout.newer" : "bout.back") : "",
    redoStack.peek(),
  );
  press(byId("pause"), status?.paused);
}

/** A lamp that the scoreboard shows as not seen is settled. Any other starts or amends a touch. */
function onLamp(side, lamp) {
  const entry = view.status?.current && shownTouch(view, null);
  if (entry && findUnknownSide(entry) === side) act({ type: "Correct", touch: entry.id, lamps: { [side]: lamp } });
  else control("Key", { side, lamp });
}

function onFencer(side) {
  const { bout, status } = view;
  fencerDialog(bout, side, status?.boxed, (fields) => act(fields, bout.id));
}

const showBoard = scoreboard(byId("scoreboard"), past ? { onFencer } : { onFencer, onLamp, onClock: switchClock });
const replay = player(
  byId("player"),
  () => study ?? takeUp(shownTouch(view, null)),
  past ? null : connect(view, render),
);

onDecision((decision) => decide(decision, targetOf(view, study)));
byId("undo").onclick = undo;
byId("redo").onclick = redo;
byId("newer").onclick = follow;
byId("edit").onclick = edit;
byId("correct").onclick = toggleCorrection;
byId("replay-now").onclick = replayNow;
byId("pause").onclick = () => control("PauseFor", { seconds: view.status.paused ? 0 : null });
byId("only-overruled").onclick = () => {
  toggle(byId("only-overruled"));
  follow();
};
byId("spreadsheet").href = `bouts/${past}/export`;

const liveKeys = {
  ...keyed(["left", "none", "right", "annulled"], (decision) => decide(decision, targetOf(view, study, true))),
  ...keyed(["left_on", "left_off_target", "right_on", "right_off_target"], (name) => onLamp(...name.split(/_(.*)/, 2))),
  undo,
  redo,
  clock: switchClock,
  replay_now: replayNow,
};
listenForKeys({ ...keyed(["play", "back", "forward"], replay.click), ...(past ? {} : liveKeys) }, isRepeatedKey);
ignoreDoubleTaps();

document.body.classList.add(past ? "is-past" : "is-live");
press(byId("only-overruled"), past && query.has("overruled"));
showHeader(past ? "history" : "referee");
render();
if (past) reload();
else stayAwake();
