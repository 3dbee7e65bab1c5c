// Keeps the screen on. Browsers give a wake lock only over HTTPS or on the laptop itself. Elsewhere,
// they stay awake for a video with sound, so a silent one is played from the first tap on.
export const hasWakeLock = "wakeLock" in navigator;

let film;

function silentFilm() {
  const canvas = Object.assign(document.createElement("canvas"), { width: 2, height: 2 });
  canvas.getContext("2d").fillRect(0, 0, 2, 2);
  const tracks = [canvas.captureStream(1), new AudioContext().createMediaStreamDestination().stream];
  const srcObject = new MediaStream(tracks.flatMap((stream) => stream.getTracks()));
  return document.body.appendChild(
    Object.assign(document.createElement("video"), { id: "awake-film", playsInline: true, srcObject }),
  );
}

export function stayAwake() {
  if (hasWakeLock) {
    const lock = () => document.hidden || navigator.wakeLock.request().catch(() => {});
    document.addEventListener("visibilitychange", lock);
    lock();
  } else {
    addEventListener("click", () => (film ??= silentFilm()).play().catch(() => {}));
  }
}
