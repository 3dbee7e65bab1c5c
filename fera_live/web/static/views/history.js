import { ask, toast } from "../parts/api.js";
import { openDialog } from "../parts/dialogs.js";
import { byId, isPressed, make, toggle, write } from "../parts/dom.js";
import { formatVideoWarning, showHeader } from "../parts/header.js";
import { showRemovals } from "../parts/removals.js";
import { dateOf, nameOf, say, SIDES } from "../parts/site.js";

const DAYS = [1, 7, 30, 90, 365, null];
let oldest;
let asked = 0;

function row({ id, started, source, details, sheet, touch_count, overruled_count, video }) {
  const [left, right] = SIDES.map((side) =>
    make(`span.name.${side}${sheet.winner === side ? ".winner" : ""}`, {}, nameOf(details, side)),
  );
  const videoWarning = formatVideoWarning(video);
  const about = [dateOf(started, { dateStyle: "medium", timeStyle: "short" }), say(`kind.${details.kind}`), source];
  return make(
    "a.card.bout",
    { href: `bout.html?bout=${id}${isPressed(byId("overruled")) ? "&overruled" : ""}` },
    make("span.result", {}, left, make("b", {}, `${sheet.score.left} – ${sheet.score.right}`), right),
    make("span.hint", {}, about.join(" · ")),
    make(
      "span.counts",
      {},
      make("span.pill", {}, say("history.touches", { count: touch_count })),
      videoWarning !== "" && make("span.pill.warning", {}, videoWarning),
      overruled_count > 0 && make("span.pill.warning", {}, say("history.overruled", { count: overruled_count })),
    ),
  );
}

async function list(before) {
  const search = { words: byId("search").value, overruled: isPressed(byId("overruled")), ...(before && { before }) };
  const turn = ++asked;
  const found = await ask(`bouts?${new URLSearchParams(search)}`);
  if (!found || turn !== asked) return;
  byId("bouts")[before ? "append" : "replaceChildren"](...found.bouts.map(row));
  oldest = found.bouts.at(-1)?.id;
  byId("older").hidden = !found.more;
  byId("none").hidden = byId("bouts").children.length > 0;
}

async function showKeeping() {
  const kept = (await ask("keeping"))?.days;
  const label = (days) =>
    days ? say(days === 1 ? "history.one_day" : "history.days", { days }) : say("history.while_room");
  const options = [...new Set([...DAYS, kept ?? null])].map((days) =>
    make("option", { value: days ?? "", selected: days === kept }, label(days)),
  );
  byId("keep").replaceChildren(...options);
  byId("keep").onchange = () => {
    const days = Number(byId("keep").value) || null;
    const save = async () => (await ask("keeping", "PUT", { days })) === undefined || toast(say("setup.saved"), true);
    if (!days || (kept && days > kept)) return save().then(showKeeping);
    const onclick = () => save().then(() => dialog.close());
    const dialog = openDialog(
      say("history.keep"),
      make("p", {}, say("history.shorter", { time: label(days) })),
      make("button.give-red", { onclick }, say("history.shorter_sure")),
    );
    dialog.addEventListener("close", showKeeping);
  };
}

byId("search").oninput = () => list();
byId("overruled").onclick = () => {
  toggle(byId("overruled"));
  list();
};
byId("older").onclick = () => list(oldest);
showHeader("history");
list();
showKeeping();
showRemovals(byId("removals"));
ask("shadow").then((counts) => write(byId("shadow"), counts?.touches ? say("history.shadow", counts) : ""));
