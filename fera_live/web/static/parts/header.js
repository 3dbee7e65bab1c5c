import { make, write } from "./dom.js";
import { say, site } from "./site.js";

const PAGES = site.live ? { referee: "./", history: "history.html", setup: "setup.html" } : { history: "./" };
const status = make("span", { id: "status", role: "status", hidden: true });

export function showHeader(current) {
  const link = ([page, href]) => make("a", { href, "aria-current": page === current }, say(`page.${page}`));
  document
    .querySelector("header")
    .append(
      make("strong", {}, "fera-live"),
      make("nav", {}, Object.entries(PAGES).map(link)),
      make("span.hint", { id: "demo", hidden: !site.demo }, say("page.demo")),
      status,
    );
}

export function showStatus({ link, status: now }) {
  const problems = link === "up" ? now.problems.map((key) => say(`problem.${key}`)) : [say(`link.${link}`)];
  write(status, problems.join(". ") || say("link.following", now));
  status.className = problems.length ? "pill warning" : "good";
}

/** Why a video's bout may lack touches, or "". */
export function formatVideoWarning(video) {
  if (video?.is_complete === false) return say("history.incomplete", video);
  return video?.is_damaged ? say("upload.notice.damaged") : "";
}

export function showVideoStatus({ video }) {
  write(status, formatVideoWarning(video));
  status.className = "pill warning";
}
