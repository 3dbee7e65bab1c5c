// Lists the video that retention has removed, and why.
import { ask } from "./api.js";
import { make } from "./dom.js";
import { dateOf, say } from "./site.js";

const formatDate = (unixTime) => dateOf(unixTime, { dateStyle: "medium" });

function describeRemoval({ date, reason, keep_days, clip_count, size_bytes, oldest_date, newest_date }) {
  return say("history.removed", {
    date: formatDate(date),
    count: clip_count,
    megabytes: Math.ceil(size_bytes / 1e6),
    oldest: formatDate(oldest_date),
    newest: formatDate(newest_date),
    reason: say(`history.removed_${reason}`, { days: keep_days }),
  });
}

export async function showRemovals(container) {
  const report = await ask("removals");
  if (!report) return;
  const { removals, held_clip_count: count } = report;
  container.replaceChildren(
    ...(count ? [make("p", { role: "status" }, say("history.held", { count }))] : []),
    ...removals.map((removal) => make("p.hint", {}, describeRemoval(removal))),
  );
}
