// Where the reviewer looked: its Grad-CAM, as a glow on the key frame.
import { make } from "./dom.js";

const OPACITY = 0.7;

export function drawHeat(pen, { heat, box: [left, top, right, bottom] }) {
  const cells = make("canvas", { width: heat[0].length, height: heat.length });
  const colours = heat.flat().flatMap((value) => [255, 2.55 * value, 0, 2.55 * OPACITY * value]);
  cells.getContext("2d").putImageData(new ImageData(Uint8ClampedArray.from(colours), cells.width), 0, 0);
  const { width, height } = pen.canvas;
  pen.drawImage(cells, left * width, top * height, (right - left) * width, (bottom - top) * height);
}
