import { stayAwake } from "../parts/awake.js";
import { byId } from "../parts/dom.js";
import { connect } from "../parts/link.js";
import { scoreboard } from "../parts/scoreboard.js";
import { nameOf, say } from "../parts/site.js";

const view = {};
const show = scoreboard(byId("scoreboard"));

function line({ link, status }) {
  if (link !== "up") return say(`link.${link}`);
  if (status?.winner) return say("notice.won", { name: nameOf(status.names, status.winner), ...status.score });
  return status?.decided ? say(`decision.${status.decided}`) : "";
}

connect(view, () => {
  if (view.status) show({ ...view.status, lamps: view.link === "up" && view.status.lamps });
  byId("decision").textContent = line(view);
});
stayAwake();
