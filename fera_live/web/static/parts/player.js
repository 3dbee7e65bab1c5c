// The replay of one touch, with the live picture in its place while there is none.
import { ask, toast } from "./api.js";
import { clamp, isPressed, make, press, toggle, write } from "./dom.js";
import { drawHeat } from "./heat.js";
import { say } from "./site.js";
import { timeline } from "./timeline.js";

const SPEEDS = [
  [1, "full", "1×"],
  [0.5, "half", "½"],
  [0.25, "quarter", "¼"],
];
const COLOURS = ["#ff3c3c", "#3cdc5a"];
const INSIDE_S = 0.002; // a seek to a frame's very edge may land on the one before

/** `onStudy` hears of every use of the controls. `watch`, if there is a camera, asks for its picture. */
export function player(root, onStudy, watch) {
  let entry = null;
  let overlay = null;
  let loaded = {}; // which clip and which overlay
  let frame = 0; // that a step counts from
  let presented_s = 0;
  let missing = "";

  function button(id, label, action, text = label) {
    const onclick = () => {
      action();
      onStudy();
    };
    return make("button", { id, "aria-label": label, onclick }, text);
  }

  function lever(id, action) {
    const element = button(id, say(`replay.${id}`), () => {
      toggle(element);
      action();
    });
    return element;
  }

  const video = make("video", { id: "replay", muted: true, playsInline: true, preload: "auto" });
  const [bones, live] = [make("canvas", { id: "bones" }), make("canvas", { id: "live", width: 640, height: 360 })];
  const [caption, moment] = [make("figcaption"), make("span", { id: "moment" })];
  const toLive = make("button.small", { id: "to-live" }, say("replay.live"));
  toLive.onclick = () => {
    toggle(toLive);
    arrange();
  };
  const looked = button("looked", say("replay.looked"), () => seek(frameAt(overlay.look.key_s)));
  looked.classList.add("small");
  const studyFrame = (index) => {
    seek(index);
    onStudy();
  };
  const lanes = timeline(
    (t) => studyFrame(frameAt(t)),
    (step) => studyFrame(frame + step),
  );
  const play = button("play", say("replay.play"), () => (video.paused ? resume() : video.pause()), "");
  const speeds = SPEEDS.map(([speed, name, sign]) => button(name, say(`replay.${name}`), () => playAt(speed), sign));
  const skeletons = lever("skeletons", () => {
    localStorage.skeletons = isPressed(skeletons);
    draw();
  });
  const longer = lever("longer", () => {
    lanes.draw(overlay, start());
    rewind();
  });
  const exporter = make("a.button", { id: "export", href: "#", download: "" }, say("replay.export"));
  exporter.onclick = () => {
    exporter.href = `touches/${entry.id}/export?skeletons=${isPressed(skeletons)}&whole=${isPressed(longer)}`;
    toast(say("replay.exporting"), true);
  };
  const [back, forward] = [-1, 1].map((step) => {
    const name = step < 0 ? "back" : "forward";
    return button(name, say(`replay.${name}`), () => seek(frame + step), "");
  });
  const group = (...buttons) => make("div.group", {}, ...buttons);
  const controls = make(
    "div.controls",
    {},
    group(back, play, forward),
    group(speeds),
    group(skeletons, longer, exporter),
  );
  root.append(make("figure", {}, video, bones, live, caption, moment, toLive, looked), lanes.element, controls);
  press(skeletons, localStorage.skeletons !== "false");

  const start = () => (isPressed(longer) ? 0 : entry.opens_s);
  const frameAt = (t) => Math.max(0, overlay?.frames_s.findLastIndex((each) => each <= t + INSIDE_S) ?? 0);
  const resume = () => video.play().catch(() => {}); // a tablet that is saving power waits for a tap

  function playAt(speed) {
    video.playbackRate = speed;
    speeds.forEach((each, index) => press(each, SPEEDS[index][0] === speed));
    resume();
  }

  function rewind() {
    video.currentTime = start();
    resume();
  }

  function seek(wanted) {
    if (!overlay) return;
    video.pause();
    frame = clamp(wanted, frameAt(start()), overlay.frames_s.length - 1);
    video.currentTime = overlay.frames_s[frame] + INSIDE_S;
  }

  /** For the frame that is on the screen, so that a skeleton never trails its fencer. */
  function draw() {
    const [width, height] = [video.videoWidth, video.videoHeight];
    if (bones.width !== width || bones.height !== height) Object.assign(bones, { width, height });
    const pen = bones.getContext("2d");
    pen.clearRect(0, 0, width, height);
    looked.hidden = !overlay?.look;
    if (!overlay) return write(moment, "");
    const shown = frameAt(presented_s);
    if (!video.seeking) frame = shown;
    const t = overlay.frames_s[shown];
    const hit_s = Math.min(overlay.hit_time_s ?? Infinity, overlay.frames_s.at(-1));
    write(moment, `${t < hit_s - INSIDE_S ? "−" : "+"}${Math.abs(t - hit_s).toFixed(2)} s`);
    lanes.point(t);
    // Only while it is paused there: one frame of glow in a running replay would be a flicker.
    const glowing = overlay.look && video.paused && shown === frameAt(overlay.look.key_s);
    press(looked, glowing);
    if (glowing) return drawHeat(pen, overlay.look);
    if (!isPressed(skeletons)) return;
    Object.assign(pen, { lineWidth: Math.max(2, width / 360), lineCap: "round" });
    overlay.skeletons[shown]?.forEach((joints, side) => {
      pen.strokeStyle = COLOURS[side];
      pen.beginPath();
      for (const [a, b] of overlay.bones.map((bone) => bone.map((joint) => joints[joint]))) {
        if (a[0] === null || b[0] === null) continue;
        pen.moveTo(a[0] * width, a[1] * height);
        pen.lineTo(b[0] * width, b[1] * height);
      }
      pen.stroke();
    });
  }

  function arrange() {
    const replaying = Boolean(entry?.clip) && !isPressed(toLive);
    root.classList.toggle("replaying", replaying);
    controls.inert = lanes.element.inert = !replaying;
    toLive.hidden = !(watch && entry?.clip);
    live.hidden = replaying || !watch;
    watch?.(replaying ? null : live);
    const other = [watch && say("replay.live"), !entry?.clip && missing].filter(Boolean).join(" · ");
    write(caption, replaying ? say("replay.of", entry) : other);
  }

  async function loadOverlay(key) {
    const answer = await ask(`touches/${entry.id}/overlay?blind=${entry.hidden}`);
    if (loaded.overlay !== key) return;
    overlay = answer ?? null;
    lanes.draw(overlay, start());
    draw();
  }

  video.requestVideoFrameCallback(function onFrame(_, { mediaTime }) {
    presented_s = mediaTime;
    draw();
    video.requestVideoFrameCallback(onFrame);
  });
  video.onended = () => entry?.clip && rewind();
  video.onplay = video.onpause = video.onemptied = () => play.classList.toggle("playing", !video.paused);
  video.onerror = () => (loaded = {}); // so that it is asked for again

  /** `absence` says why there is no clip, if there is none. */
  function show(wanted, absence) {
    [entry, missing] = [wanted, absence];
    const clip = entry?.clip ?? null;
    if (clip !== loaded.clip) {
      [loaded, overlay] = [{ clip }, null];
      press(longer, false);
      press(toLive, false);
      lanes.draw(null);
      draw();
      if (clip) {
        video.src = `touches/${entry.id}/clip.mp4#t=${entry.opens_s}`;
        playAt(1);
      } else {
        video.pause();
      }
    }
    const key = clip && JSON.stringify([clip, entry.lamps, entry.hit_time_s, entry.suggestion?.call, entry.opinion]);
    if (key && key !== loaded.overlay) loadOverlay((loaded.overlay = key));
    arrange();
  }

  const getPausedTime = () => (video.paused && !controls.inert ? overlay?.frames_s[frame] : undefined);

  return { show, getPausedTime, click: (id) => controls.inert || controls.querySelector(`#${id}`).click() };
}
