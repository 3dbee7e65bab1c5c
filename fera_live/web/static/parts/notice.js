// One line above the decision for what the bout now asks of the referee.
import { control } from "./api.js";
import { byId, make, redraw } from "./dom.js";
import { nameOf, say, SIDES } from "./site.js";

export function showNotice(bout, status, act, onNext) {
  const { details, sheet } = bout;
  const button = (label, onclick) => make("button", { onclick }, label);
  const draw = (side) => act({ type: "Draw", side });
  const due = status && (status.clock.resting && !status.boxed ? "rest" : sheet.due);
  const kind = status?.paused ? "paused" : sheet.winner ? "won" : due;
  const buttons = {
    paused: () => button(say("notice.resume"), () => control("PauseFor", { seconds: 0 })),
    won: () => status && button(say("dialog.next_bout"), onNext),
    draw: () => [
      button(say("notice.lots"), () => draw(SIDES[crypto.getRandomValues(new Uint8Array(1))[0] % 2])),
      ...SIDES.map((side) => button(nameOf(details, side), () => draw(side))),
    ],
    rest: () => button(say("notice.end_rest"), () => control("EndRest", {}, bout.id)),
    review: () => null,
  };
  const notice = byId("notice");
  notice.hidden = !kind;
  notice.className = kind === "won" ? "" : "warning";
  const values = { name: sheet.winner && nameOf(details, sheet.winner), ...sheet.score };
  redraw(notice, [kind, values, bout.id, details], () =>
    kind ? [make("p", {}, say(`notice.${kind}`, values)), buttons[kind]()] : [],
  );
}
