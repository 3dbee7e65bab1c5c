// Which touch a tap or a key decides, in each state of the referee's page. Run with `npm test`.
import assert from "node:assert/strict";
import { test } from "node:test";

import { targetOf } from "../../../fera_live/web/static/parts/focus.js";

const [FIRST, SECOND] = [1, 2].map((id) => ({ id, lamps: { left: "on", right: "on" } }));
const MARK = { id: 3, lamps: { left: "none", right: "none" } };
const REMOVED = { ...MARK, is_removed: true };
const PENDING = { deciding: 2 };
const DECIDED = { deciding: null };
const LAMPS_LIT = { deciding: 2, lamps: { t: 9, test: false } };

// Each case is a page state, then the expected target of a tap and of a key: a touch id, "point", "lamps_s" or null.
const CASES = {
  "touch pending": [{ status: PENDING }, 2, 2],
  "last touch decided and expired": [{ status: DECIDED }, "point", "point"],
  "bout won": [{ status: DECIDED, winner: "left" }, null, null],
  "box keeps the score": [{ status: { ...DECIDED, boxed: true } }, null, null],
  "lamps lit": [{ status: LAMPS_LIT }, "lamps_s", "lamps_s"],
  "connection lost": [{ status: PENDING, link: "lost" }, null, null],
  "replay requested after the touch": [{ status: PENDING, touches: [FIRST, SECOND, MARK] }, "point", "point"],
  "newest replay selected": [
    { status: PENDING, touches: [FIRST, SECOND, MARK], selected: MARK, newestId: 3 },
    "point",
    "point",
  ],
  "earlier replay selected": [{ status: PENDING, touches: [MARK, FIRST, SECOND], selected: MARK }, null, 2],
  "newest touch selected": [{ status: DECIDED, selected: SECOND }, 2, 2],
  "earlier touch selected, one pending": [{ status: PENDING, selected: FIRST }, 1, 2],
  "earlier touch selected, none pending": [{ status: DECIDED, selected: FIRST }, 1, null],
  "new touch after the selection": [{ status: PENDING, selected: FIRST, newestId: 1 }, null, 2],
  "lamps lit after the selection": [{ status: LAMPS_LIT, selected: SECOND }, null, "lamps_s"],
  "removed touch selected": [
    { status: PENDING, touches: [FIRST, SECOND, REMOVED], selected: REMOVED, newestId: 3 },
    null,
    2,
  ],
  "stored bout, touch selected": [{ status: null, selected: FIRST }, 1, null],
  "stored bout, no selection": [{ status: null }, null, null],
};

/** Returns the id of the target touch, or else the target's only key, or null if there is no target. */
function findTarget({ status, touches = [FIRST, SECOND], selected, newestId = 2, link = "up", winner = null }, isKey) {
  const view = { bout: { touches, sheet: { winner } }, status, link };
  const target = targetOf(view, selected ? { entry: selected, newest: newestId } : null, isKey);
  return target && (target.touch?.id ?? Object.keys(target)[0]);
}

for (const [name, [state, expectedForTap, expectedForKey]] of Object.entries(CASES)) {
  test(`targetOf: ${name}`, () => {
    assert.equal(findTarget(state, false), expectedForTap);
    assert.equal(findTarget(state, true), expectedForKey);
  });
}
