// Sends a video, and shows the laptop's current upload, whichever page started it.
import { ask } from "./api.js";
import { openDialog } from "./dialogs.js";
import { byId, make, write } from "./dom.js";
import { dateOf, say } from "./site.js";

const POLL_MS = 700;

const isActive = ({ state }) => state === "receiving" || state === "analysing";

function describeStatus(status) {
  const { state, bout, error, notices } = status;
  const sentences = {
    idle: () => [],
    receiving: () => [say("upload.sending", status)],
    analysing: () => [say(bout ? "upload.analysing" : "upload.scanning", status)],
    done: () => [say("upload.done", status)],
    failed: () => [say(`upload.error.${error}`, status), bout && say("history.incomplete", status)],
  };
  return [...sentences[state](), ...notices.map((notice) => say(`upload.notice.${notice}`))].filter(Boolean).join(" ");
}

function confirmDuplicate({ id, source, started, video }, onConfirm) {
  const date = dateOf(started, { dateStyle: "medium", timeStyle: "short" });
  const onclick = () => {
    dialog.close();
    onConfirm();
  };
  const dialog = openDialog(
    say("upload.duplicate_title"),
    make("p", {}, say("upload.duplicate", { source, date })),
    !video.is_complete && make("p", {}, say("history.incomplete", video)),
    make("a.button.primary", { href: `bout.html?bout=${id}` }, say("upload.duplicate_open")),
    make("button", { onclick }, say("upload.duplicate_send")),
  );
}

/** `onChange` receives whether a new upload must wait. */
export function createUploader(onChange) {
  let status = { state: "idle", notices: [] };
  let transfer = null; // this page's own: { id, request, fraction }
  let isAnnouncing = false;
  let hiddenId = null; // of an ended upload whose result is no longer shown
  let droppedId = null; // of a failed transfer, which the laptop may not have noticed yet
  let pollCount = 0;
  let pollTimer;

  function render() {
    const isHidden = !isActive(status) && status.id === hiddenId;
    const fraction = status.state === "receiving" ? transfer?.fraction : status.fraction;
    write(byId("state"), isHidden ? "" : describeStatus(status));
    byId("state").classList.toggle("warning", status.state === "failed" || status.notices.includes("damaged"));
    write(byId("detail-text"), status.detail);
    byId("detail").hidden = isHidden || !status.detail;
    byId("progress").hidden = byId("cancel").hidden = !isActive(status);
    if (fraction) byId("progress").value = fraction;
    else byId("progress").removeAttribute("value");
    const hidden = isHidden || isActive(status) || !status.bout;
    Object.assign(byId("open"), { hidden, href: `bout.html?bout=${status.bout}` });
    byId("send").classList.toggle("primary", hidden);
    // A transfer that is not this page's may be dead, and the laptop then lets a new one replace it.
    onChange(isAnnouncing || Boolean(transfer) || status.state === "analysing");
  }

  async function pollStatus() {
    clearTimeout(pollTimer);
    const sequence = ++pollCount;
    const answer = await ask("upload");
    if (sequence !== pollCount) return;
    if (answer) {
      const isDropped = answer.id === droppedId && answer.state === "receiving";
      status = isDropped ? { ...answer, state: "failed", error: "disconnected" } : answer;
      if (transfer && (status.id !== transfer.id || status.state === "failed")) transfer.request.abort();
    }
    if (!answer || isActive(status)) pollTimer = setTimeout(pollStatus, POLL_MS);
    render();
  }

  function startTransfer(file, id) {
    // Unlike fetch, XMLHttpRequest reports upload progress.
    const request = new XMLHttpRequest();
    const current = (transfer = { id, request, fraction: 0 });
    request.upload.onprogress = ({ loaded, total }) => (current.fraction = loaded / total);
    request.onerror = () => (droppedId = id);
    request.onloadend = () => {
      transfer = null;
      pollStatus();
    };
    request.open("PUT", `upload?id=${id}`);
    request.send(file);
  }

  async function send(file, fields) {
    isAnnouncing = true;
    render();
    const answer = await ask("upload", "POST", { name: file.name, size: file.size, ...fields });
    isAnnouncing = false;
    if (answer?.duplicate) confirmDuplicate(answer.duplicate, () => send(file, { ...fields, allows_duplicate: true }));
    else if (answer) startTransfer(file, answer.id);
    pollStatus();
  }

  function hideResult() {
    if (!isActive(status)) hiddenId = status.id;
    render();
  }

  byId("cancel").onclick = async () => {
    await ask(`upload?id=${status.id}`, "DELETE");
    pollStatus();
  };
  // Leaving would abort the transfer.
  addEventListener("beforeunload", (event) => transfer && event.preventDefault());
  // The bout may have been deleted while this page was in the back-forward cache or in another tab.
  document.addEventListener("visibilitychange", () => document.hidden || pollStatus());
  pollStatus();
  return { send, hideResult };
}
