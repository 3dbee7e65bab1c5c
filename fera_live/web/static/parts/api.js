import { make } from "./dom.js";
import { say } from "./site.js";

const PATIENCE_MS = 4000;
const RETRY_MS = 250;
const TOAST_MS = 5000;

export function toast(text, good = false) {
  document.querySelector(".toast")?.remove();
  const note = make(good ? "p.toast" : "p.toast.warning", { role: "alert" }, text);
  (document.querySelector("dialog[open]") ?? document.body).append(note);
  setTimeout(() => note.remove(), good ? TOAST_MS / 2 : TOAST_MS);
}

/** The laptop's answer. If there is none, or it refuses, the user is told and this gives undefined. */
export async function ask(path, method = "GET", body = undefined, once = false) {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  while (!signal.aborted) {
    try {
      const response = await fetch(path, { method, body: JSON.stringify(body), signal });
      return response.ok ? await response.json() : toast(await response.text());
    } catch {
      if (once) break;
      // The laptop may be restarting, and a request that reaches it twice is done once.
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
  toast(say("link.no_answer"));
}

// A control means "now", so it is not sent again later. With `boutId`, it is refused once another bout has begun.
export const control = (type, fields = {}, boutId = undefined) =>
  ask(boutId ? `controls?bout=${boutId}` : "controls", "POST", { type, ...fields }, true);
