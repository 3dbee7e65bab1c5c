// The set-up of what else reports a touch: a scoring box's data link, and a microphone for its buzzer.
import { byId, make, offer, showCheck } from "./dom.js";
import { say, site } from "./site.js";

const PROTOCOLS = Object.keys(site.boxes);
const isSerial = (name) => site.boxes[name] === "serial";

const [protocol, where, keeps, microphone, delay] = ["protocol", "where", "keeps-score", "microphone", "delay"].map(
  byId,
);
let profile = null;
let shownSerial = false;

export function onSignals(change) {
  offer(protocol, { "": say("box.none"), ...Object.fromEntries(PROTOCOLS.map((name) => [name, say(`box.${name}`)])) });
  const changeBox = () => {
    showWhere();
    if (!protocol.value) change({ box: "" });
    else if (where.value.trim() || site.boxes[protocol.value] === "udp")
      change({ box: `${protocol.value}:${where.value.trim()}` });
  };
  where.onchange = changeBox;
  protocol.onchange = () => {
    // No port is picked for the user, since opening one can disturb whatever else is on it.
    if (!(shownSerial && isSerial(protocol.value))) where.value = "";
    changeBox();
  };
  keeps.onchange = () => change({ box_keeps_score: keeps.checked });
  // Another microphone hears the buzzer at another level.
  microphone.onchange = () => change({ microphone: microphone.value, buzzer: null });
  delay.onchange = () => delay.reportValidity() && change({ camera_delay_s: Number(delay.value) });
}

function showWhere() {
  shownSerial = isSerial(protocol.value);
  where.hidden = keeps.parentNode.hidden = !protocol.value;
  where.placeholder = say(shownSerial ? "box.port" : "box.piste");
  where.setAttribute("list", shownSerial ? "ports" : "");
}

export function showProfile(given) {
  profile = given;
  const [, name, rest] = profile.box.match(/^\s*(\w*):?(.*)/);
  [protocol.value, where.value] = [name.toLowerCase(), rest];
  [keeps.checked, microphone.value, delay.value] = [
    profile.box_keeps_score,
    profile.microphone,
    profile.camera_delay_s,
  ];
  showWhere();
}

export function showDevices({ ports, microphones }) {
  byId("ports").replaceChildren(...Object.entries(ports).map(([value, label]) => make("option", { value, label })));
  const chosen = profile?.microphone ?? "";
  const names = [...new Set([chosen, ...microphones])].filter(Boolean).map((name) => [name, name]);
  offer(microphone, { "": say("box.no_microphone"), ...Object.fromEntries(names) }, chosen);
}

export function showSignals({ problems, trouble }) {
  const [silent, deaf] = [problems.includes("no_box"), problems.includes("no_sound")];
  showCheck(
    byId("box-state"),
    !silent,
    profile.box && (silent ? (trouble ?? say("problem.no_box")) : say("box.heard")),
  );
  const buzzer = say(deaf ? "problem.no_sound" : profile.buzzer ? "box.learnt" : "box.unlearnt", profile.buzzer ?? {});
  showCheck(byId("buzzer-state"), !deaf && profile.buzzer, profile.microphone && buzzer);
}
