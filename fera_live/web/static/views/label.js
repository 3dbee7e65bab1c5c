// Undecided touches, the most informative first, each with no suggestion to sway whoever labels it.
import { ask } from "../parts/api.js";
import { onDecision } from "../parts/decision.js";
import { byId, press, write } from "../parts/dom.js";
import { showHeader } from "../parts/header.js";
import { keyed, listenForKeys } from "../parts/keys.js";
import { createLabelList, describeLabel } from "../parts/label-list.js";
import { player } from "../parts/player.js";
import { say } from "../parts/site.js";

const LOOKED_MS = 600; // a second tap that comes sooner was meant for the touch before

const replay = player(byId("player"), () => {}, null);
const labels = createLabelList(select, render);
const undoStack = []; // of { entry, label }, with the label that the touch had before
let queue = null;
let selected = null; // a { entry, label } that is shown in place of the queue's first
let shownAt = Infinity;
let shownId;
let isSaving = false;

const getShown = () => selected ?? { entry: queue?.[0], label: null };

function render() {
  if (!queue) return;
  const { entry, label } = getShown();
  const question = label ? (entry.decided ? "outranked" : "given") : entry ? "question" : "none";
  write(byId("question"), say(`label.${question}`, { label: label && describeLabel(label) }));
  write(byId("progress"), say("label.progress", { count: labels.getCount() }));
  for (const button of document.querySelectorAll("[data-decision]")) {
    button.disabled = !entry;
    press(button, toLabel(button.dataset.decision) === label);
  }
  byId("undo").disabled = !undoStack.length;
  byId("remove").disabled = !label;
  byId("next").disabled = !selected;
  byId("player").hidden = !entry;
  labels.render(entry?.id);
  replay.show(entry, say("replay.none"));
  if (entry?.id !== shownId) [shownId, shownAt] = [entry?.id, performance.now()];
}

function select(item) {
  selected = item;
  render();
}

async function loadQueue() {
  queue = (await ask("queue")) ?? [];
  render();
}

/** Returns whether the laptop stored it. A touch that is changed from the list stays on show. */
async function saveLabel(entry, label, staysSelected) {
  isSaving = true;
  const isSaved = (await ask(`touches/${entry.id}/label`, "PUT", { priority: label })) !== undefined;
  // After a refusal the queue is loaded again, as the bout may have been deleted.
  queue = isSaved ? queue.filter(({ id }) => id !== entry.id) : [];
  if (isSaved && !label && entry.clip && !entry.decided) queue.unshift(entry);
  selected = isSaved && label && staysSelected ? { entry, label } : null;
  await (queue.length ? labels.reload() : loadQueue().then(labels.reload));
  isSaving = false;
  return isSaved;
}

async function changeLabel(label) {
  const shown = getShown();
  if (isSaving || !shown.entry || label === shown.label || performance.now() - shownAt < LOOKED_MS) return;
  if (await saveLabel(shown.entry, label, Boolean(selected))) undoStack.push(shown);
  render();
}

async function undo() {
  if (isSaving || !undoStack.length) return;
  const { entry, label } = undoStack.pop();
  await saveLabel(entry, label, true);
}

const toLabel = (decision) => (decision === "annulled" ? "unclear" : decision);
const label = (decision) => changeLabel(toLabel(decision));

byId("remove").onclick = () => changeLabel(null);
byId("next").onclick = () => select(null);
onDecision(label);
byId("undo").onclick = undo;
listenForKeys({
  ...keyed(["left", "none", "right", "annulled"], label),
  ...keyed(["play", "back", "forward"], replay.click),
  undo,
});
showHeader("history");
loadQueue();
