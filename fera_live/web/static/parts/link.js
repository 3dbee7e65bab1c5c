// The connection to the laptop. The server speaks twice a second, so silence means that the
// link is dead, even where a tablet that has slept still shows its socket as open.
const SILENCE_MS = 1500;
const RETRY_MS = 500;
const PROBE_TIMEOUT_MS = 3000;
const CONNECT_TIMEOUT_MS = 10000; // until the first message. A browser may itself delay a socket by 5 s.

/**
 * Keeps `view` up to date, and calls `onChange` when it changes. `view.link` is "up", "lost", or "expired"
 * once the laptop has started again with another token. Returns a function that asks for the live picture.
 */
export function connect(view, onChange) {
  let socket;
  let watchdog;
  let attemptCount = 0;
  let wanted = null; // the size of the live picture, and the canvas that it is drawn on
  let asked = false;

  function askForPicture() {
    if (!wanted || asked || socket.readyState !== WebSocket.OPEN) return;
    asked = true;
    socket.send(wanted.size);
  }

  function askAgain() {
    asked = false;
    askForPicture();
  }

  async function draw(jpeg) {
    const picture = await createImageBitmap(jpeg);
    const canvas = wanted?.canvas;
    if (canvas && canvas.height !== picture.height) [canvas.width, canvas.height] = [picture.width, picture.height];
    canvas?.getContext("2d").drawImage(picture, 0, 0);
    picture.close();
  }

  function become(link, parts = {}) {
    if (view.link === link && !Object.keys(parts).length) return;
    Object.assign(view, parts, { link });
    document.body.classList.toggle("lost", link !== "up");
    onChange();
  }

  function lose() {
    socket.onmessage = socket.onclose = null;
    socket.close();
    if (view.link !== "expired") become("lost");
  }

  function reopenAfter(ms) {
    clearTimeout(watchdog);
    watchdog = setTimeout(reopen, ms);
  }

  /** Browsers delay each socket by how many have failed, so none is opened until the laptop answers over HTTP. */
  async function reopen() {
    lose();
    const attempt = ++attemptCount;
    const signal = AbortSignal.timeout(PROBE_TIMEOUT_MS);
    const answer = await fetch("site.json", { method: "HEAD", signal }).catch(() => null);
    if (attempt !== attemptCount) return;
    if (answer?.ok) return open();
    if (answer?.status === 403) become("expired");
    reopenAfter(RETRY_MS);
  }

  function open() {
    socket = new WebSocket(new URL("live", location.href).href.replace(/^http/, "ws"));
    socket.onopen = askAgain;
    socket.onclose = () => {
      lose();
      reopenAfter(RETRY_MS);
    };
    socket.onmessage = ({ data }) => {
      reopenAfter(SILENCE_MS);
      if (typeof data === "string") become("up", JSON.parse(data));
      else draw(data).finally(askAgain);
    };
    reopenAfter(CONNECT_TIMEOUT_MS);
  }

  // What a tablet shows as it wakes is as old as its sleep.
  document.addEventListener("visibilitychange", () => document.hidden || reopenAfter(0));
  open();
  return (canvas, size = "small") => {
    wanted = canvas && { canvas, size };
    askForPicture();
  };
}
