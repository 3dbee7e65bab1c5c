import { ask, control, toast } from "../parts/api.js";
import { hasWakeLock } from "../parts/awake.js";
import { byId, make, offer, press, showCheck } from "../parts/dom.js";
import { showHeader, showStatus } from "../parts/header.js";
import { connect } from "../parts/link.js";
import { markEditor } from "../parts/marks.js";
import { onSignals, showDevices, showProfile, showSignals } from "../parts/signals.js";
import { say, SIDES } from "../parts/site.js";

const ENOUGH_FPS = 24;
const TEST_S = 60; // after which touches count again, even if this page was closed meanwhile
const ECHO_MS = 700;

const view = {};
let profile; // as last drawn
let unsettled = 0; // changes whose echo may still be on its way, behind that of an older one
let test = null; // when it began, and the side whose lamp lit

const picture = make("canvas", { id: "live", width: 1280, height: 720 });
const editor = markEditor(byId("picture"), picture, byId("lamp-buttons"), async (changed) => {
  unsettled += 1;
  showSettings(changed);
  if ((await ask("profile", "PUT", changed)) !== undefined) toast(say("setup.saved"), true);
  setTimeout(() => {
    unsettled -= 1;
    render();
  }, ECHO_MS);
});

function showSettings(given) {
  profile = given;
  showProfile(profile);
  byId("camera").value = profile.camera;
  byId("short-exposure").checked = profile.exposure === "short";
  press(byId("mark-piste"), profile.piste.length);
  press(byId("swap-lamps"), profile.swap_lamps);
  press(byId("mirror"), profile.mirror);
}

const check = (id, good, text) => showCheck(byId(id), good, text);

function showCamera({ camera_fps, fps, problems }) {
  const slow = camera_fps < ENOUGH_FPS ? "dim" : fps < 0.8 * camera_fps && "busy";
  check("rate", !slow, camera_fps ? say(`setup.${slow || "rate"}`, { camera_fps, fps }) : say("problem.no_picture"));
  const unseen = problems.find((key) => ["nobody", "no_left", "no_right", "pose"].includes(key));
  check("in-view", !unseen, camera_fps ? say(unseen ? `problem.${unseen}` : "setup.in_view") : "");
}

function showTest({ lamps, paused, tone }) {
  const lit = lamps?.test && SIDES.find((side) => ["on", "off_target"].includes(lamps.lit[side]));
  if (test && lit && lamps.t >= test.from_s) test.side = lit;
  if (test && paused) test.begun = true;
  else if (test?.begun) test = null;
  const good = Boolean(test) && (test.side ? test.side === "left" : Boolean(tone));
  const said = [(test?.side || !tone) && say(`setup.lit_${test?.side ?? "none"}`), tone && say("box.tone", tone)];
  check("test-result", good, test ? said.filter(Boolean).join(" ") : "");
  byId("test").hidden = Boolean(test);
  byId("confirm").hidden = !good;
}

function render() {
  showStatus(view);
  if (!view.profile) return;
  document.querySelector("main").inert = view.link !== "up";
  if (profile !== view.profile && !unsettled) {
    editor.show(view.profile);
    showSettings(view.profile);
  }
  showCamera(view.status);
  showSignals(view.status);
  showTest(view.status);
}

async function listDevices() {
  const devices = view.link === "up" ? await ask("devices") : undefined;
  setTimeout(listDevices, devices ? 3000 : 100); // one may be plugged in meanwhile
  if (!devices || !profile) return;
  showDevices(devices);
  byId("camera").hidden = byId("short-exposure").parentNode.hidden = !devices.webcams;
  const named = Object.entries({ [profile.camera]: say("setup.absent"), ...devices.webcams });
  offer(
    byId("camera"),
    Object.fromEntries(named.map(([number, name]) => [number, `${number}: ${name}`])),
    profile.camera,
  );
}

async function showLinks() {
  const link = ([name, { url, code }]) =>
    make("a", { href: url, target: "_blank" }, make("img", { src: code, alt: "" }), say(`setup.${name}_link`));
  byId("links").append(...Object.entries((await ask("links")) ?? {}).map(link));
}

async function showModels() {
  const models = await ask("models");
  if (models) byId("models").textContent = say(models.built_in ? "setup.built_in" : "setup.models", models);
}

byId("camera").onchange = ({ target }) => editor.change({ camera: Number(target.value) });
byId("short-exposure").onchange = ({ target }) => editor.change({ exposure: target.checked ? "short" : "auto" });
byId("mark-piste").onclick = editor.togglePiste;
byId("mirror").onclick = () => editor.change({ mirror: !profile.mirror });
byId("swap-lamps").onclick = () => {
  if (test) test = { from_s: view.status.now_s + 1, begun: test.begun };
  editor.change({ swap_lamps: !profile.swap_lamps });
};
byId("test").onclick = () => {
  test = { from_s: view.status.now_s };
  control("PauseFor", { seconds: TEST_S });
};
byId("confirm").onclick = async () => {
  const { tone } = view.status;
  if (tone) editor.change({ buzzer: { pitch_hz: tone.pitch_hz, level_db: tone.level_db, duration_s: tone.duration_s } });
  if ((await control("PauseFor", { seconds: 0 })) !== undefined) toast(say("setup.confirmed"), true);
};
byId("awake").classList.toggle("warning", !hasWakeLock);

showHeader("setup");
connect(view, render)(picture, "large");
listDevices();
onSignals(editor.change);
showLinks();
showModels();
