import { make } from "./dom.js";
import { say, SIDES } from "./site.js";

export const lampName = (side, lamp) => say(`lamp.${lamp}`, { side: say(`side.${side}`) });

export const lampDots = (lamps) =>
  SIDES.map((side) => make(`i.dot.${side}.${lamps[side]}`, { role: "img", "aria-label": lampName(side, lamps[side]) }));
