// Debounces taps and keys. The second tap of a double tap is dropped, whichever button is under the finger by then.
const DOUBLE_TAP_MS = 500;
const DOUBLE_TAP_PX = 40;
const REPEATABLE = "#back, #forward, input, select, label";

let previous = { timeStamp: -Infinity };

/** The time of the tap or key being handled. It is the device's, so a page that lags does not stretch an interval. */
export const getInputTime = () => previous.timeStamp;

/** Records `input`, and returns whether it follows one for which `isSame` holds within DOUBLE_TAP_MS. */
function isRepeated(input, isSame) {
  const result = input.timeStamp - previous.timeStamp < DOUBLE_TAP_MS && isSame(previous);
  previous = input;
  return result;
}

export const isRepeatedKey = ({ timeStamp }, action) =>
  isRepeated({ timeStamp, action }, (other) => other.action === action);

function filterClick(event) {
  if (!event.isTrusted) return;
  const { timeStamp, clientX, clientY, detail } = event;
  const control = event.target.closest("label") ?? event.target.closest("button, a, input, select");
  // A click that a key made has a `detail` of 0, and no position.
  const input = { timeStamp, control, ...(detail && { clientX, clientY }) };
  const isNear = (other) => Math.hypot(input.clientX - other.clientX, input.clientY - other.clientY) < DOUBLE_TAP_PX;
  const isSameTap = (other) => (control && other.control === control ? !control.matches(REPEATABLE) : isNear(other));
  if (isRepeated(input, isSameTap)) {
    event.preventDefault();
    event.stopPropagation();
  } else if (control && !control.matches(REPEATABLE)) {
    control.ariaDisabled = "true";
    setTimeout(() => (control.ariaDisabled = null), DOUBLE_TAP_MS);
  }
}

export function ignoreDoubleTaps() {
  addEventListener("click", filterClick, true);
  // A held Enter key would click the focused button again and again.
  addEventListener("keydown", (event) => event.key === "Enter" && event.repeat && event.preventDefault(), true);
}
