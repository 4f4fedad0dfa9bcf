import { boundsOf, type Box, clipBox, type LabelledBox } from '../boxes/box.js';
import type { RgbImage } from './image.js';

/** The lighter colours of Okabe and Ito, which colour-blind people can tell apart. Black text reads on each. */
const CLASS_COLOURS = [
  [86, 180, 233],
  [240, 228, 66],
  [204, 121, 167],
  [230, 159, 0],
  [0, 190, 140],
  [255, 255, 255],
];

export const classColour = (classId: number): readonly number[] => CLASS_COLOURS[classId % CLASS_COLOURS.length];

/** Draws a box's edges, inside it, in its class's colour. */
export function outlineBox(image: RgbImage, { box, classId }: LabelledBox, thickness: number): void {
  const [left, top, right, bottom] = clipBox(box.map(Math.round) as Box, boundsOf(image));
  for (let y = top; y < bottom; y++) {
    for (let x = left; x < right; x++) {
      const depth = Math.min(x - left, y - top, right - 1 - x, bottom - 1 - y);
      if (depth < thickness) image.data.set(classColour(classId), (y * image.width + x) * 3);
    }
  }
}
