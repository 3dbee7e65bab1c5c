// A phone's video. It is marked here, in the browser's own player, and only then sent.
import { toast } from "../parts/api.js";
import { byId, make, press, redraw, write } from "../parts/dom.js";
import { getLastDraftSize, loadDraft, saveDraft } from "../parts/drafts.js";
import { showHeader } from "../parts/header.js";
import { lampDots, lampName } from "../parts/lamps.js";
import { markEditor } from "../parts/marks.js";
import { minutes, say, SIDES } from "../parts/site.js";
import { createUploader } from "../parts/uploader.js";

const SAME_TOUCH_S = 1; // a mark this near another replaces it
const STEP_S = 1 / 30;

let lamps = {};
let touches = [];
let buzzer_s = null;
let busy = false;
let fileSize = null; // of the video that the marks belong to

const video = make("video", { playsInline: true, preload: "auto" });
const file = () => byId("file").files[0];
const editor = markEditor(byId("picture"), video, byId("lamp-buttons"), (marks) => {
  lamps = marks.lamps;
  if (lamps.left_on) buzzer_s = null;
  saveMarks();
  render();
});

// The browser's own controls would cover a part of the picture, and cannot step to the first lamp.
const slider = make("input", { type: "range", value: 0, step: "any", "aria-label": say("replay.position") });
const time = make("b");
function go(t) {
  video.pause();
  video.currentTime = t;
}
const key = (id, onclick) => make("button", { id, onclick, "aria-label": say(`replay.${id}`) });
const play = key("play", () => (video.paused ? video.play() : video.pause()));
const [back, forward] = [
  key("back", () => go(video.currentTime - STEP_S)),
  key("forward", () => go(video.currentTime + STEP_S)),
];
const transport = byId("picture").appendChild(make("div.row", { id: "transport" }, back, play, forward, slider, time));
const tenths = (t) => `${minutes(t)}.${Math.floor(10 * t + 1e-6) % 10}`;
slider.oninput = () => go(slider.value);
video.ontimeupdate = () => {
  slider.value = video.currentTime;
  write(time, tenths(video.currentTime));
};
video.onplay = video.onpause = () => play.classList.toggle("playing", !video.paused);

const pickers = SIDES.map((side) => {
  const option = (value) => make("option", { value }, lampName(side, value));
  return make("select", { "aria-label": say(`side.${side}`) }, ["on", "off_target", "none"].map(option));
});
const add = make("button", { onclick: addTouch }, say("upload.add"));
byId("by-hand").append(...pickers, add);

function addTouch() {
  const lit = SIDES.map((side, index) => [side, pickers[index].value]).filter(([, lamp]) => lamp !== "none");
  if (!lit.length) return toast(say("upload.no_lamp"));
  const others = touches.filter(({ time_s }) => Math.abs(time_s - video.currentTime) > SAME_TOUCH_S);
  touches = [...others, { time_s: video.currentTime, lamps: Object.fromEntries(lit) }].sort(
    (a, b) => a.time_s - b.time_s,
  );
  saveMarks();
  render();
}

function remove(touch) {
  touches = touches.filter((each) => each.time_s !== touch.time_s);
  saveMarks();
  render();
}

byId("buzzer").onclick = () => {
  buzzer_s = buzzer_s === null ? video.currentTime : null;
  saveMarks();
  render();
};

function render() {
  const chip = (touch) =>
    make(
      "button.small",
      { onclick: () => remove(touch) },
      lampDots({ left: "none", right: "none", ...touch.lamps }),
      `${tenths(touch.time_s)} ×`,
    );
  redraw(byId("marked"), touches, () => touches.map(chip));
  add.disabled = transport.hidden = !video.videoWidth;
  slider.max = video.duration || 0;
  byId("file").disabled = busy;
  byId("send").disabled = busy || !file();
  byId("buzzer").disabled = !video.videoWidth || Boolean(lamps.left_on);
  press(byId("buzzer"), buzzer_s !== null);
}

function saveMarks() {
  if (fileSize === null) return;
  saveDraft(fileSize, { lamps, touches, buzzer_s, delay: byId("delay").value, slowMotion: byId("slow-motion").value });
}

/** A video with no draft keeps the lamps and settings of the one before, which usually has the same camera. */
function restoreMarks(size) {
  const draft = loadDraft(size);
  [fileSize, touches, buzzer_s] = [size, draft?.touches ?? [], draft?.buzzer_s ?? null];
  if (!draft) return;
  [lamps, byId("delay").value, byId("slow-motion").value] = [draft.lamps, draft.delay, draft.slowMotion];
  editor.show({ piste: [], lamps, mirror: false });
}

byId("delay").oninput = byId("slow-motion").oninput = saveMarks;

byId("send").onclick = () => {
  const delay = byId("delay");
  const slowMotion = byId("slow-motion");
  if (!delay.reportValidity() || !slowMotion.reportValidity()) return;
  const slow_motion = slowMotion.value === "" ? null : slowMotion.valueAsNumber;
  const camera_delay_s = delay.value === "" ? null : delay.valueAsNumber;
  uploader.send(file(), { lamps, touches, buzzer_s, camera_delay_s, slow_motion });
};

function loadFile() {
  if (!file()) return;
  URL.revokeObjectURL(video.src);
  video.src = URL.createObjectURL(file());
  restoreMarks(file().size);
  write(byId("file-notice"), "");
  render();
}

byId("file").onchange = () => {
  loadFile();
  uploader.hideResult();
};
video.onloadedmetadata = video.onerror = () => {
  if (!video.videoWidth && file()) write(byId("file-notice"), say("upload.unplayable", file()));
  render();
};

showHeader("history");
const uploader = createUploader((isBusy) => {
  busy = isBusy;
  render();
});
// After Back or a reload the marks return at once, but only some browsers keep the chosen file.
restoreMarks(getLastDraftSize());
if (touches.length || buzzer_s !== null) write(byId("file-notice"), say("upload.choose_again"));
loadFile();
render();
