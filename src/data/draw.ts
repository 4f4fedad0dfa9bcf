import type { Box } from '../boxes/box.js';
import { clamp } from '../support/numbers.js';
import type { RgbImage } from './image.js';

/** Where a picture's corners land. A right edge that lies left of the left edge mirrors it. */
export type Placement = Box;

/** For each target pixel whose centre is covered: its position, the two source positions, and the second's share. */
function samplesAlong(from: number, to: number, sourceLength: number, targetLength: number): number[][] {
  const samples: number[][] = [];
  const end = Math.min(targetLength, Math.round(Math.max(from, to)));
  for (let position = Math.max(0, Math.round(Math.min(from, to))); position < end; position++) {
    const centre = clamp(((position + 0.5 - from) / (to - from)) * sourceLength - 0.5, 0, sourceLength - 1);
    samples.push([position, Math.floor(centre), Math.ceil(centre), centre - Math.floor(centre)]);
  }
  return samples;
}

/** Draws `image` onto `canvas` with bilinear sampling. */
export function drawImage(canvas: RgbImage, image: RgbImage, [left, top, right, bottom]: Placement): void {
  const source = image.data;
  const target = canvas.data;
  const columns = samplesAlong(left, right, image.width, canvas.width);
  for (const [y, upperRow, lowerRow, lowerShare] of samplesAlong(top, bottom, image.height, canvas.height)) {
    const upper = upperRow * image.width * 3;
    const lower = lowerRow * image.width * 3;
    for (const column of columns) {
      const out = (y * canvas.width + column[0]) * 3;
      for (let channel = 0; channel < 3; channel++) {
        const near = column[1] * 3 + channel;
        const far = column[2] * 3 + channel;
        const above = source[upper + near] + column[3] * (source[upper + far] - source[upper + near]);
        const below = source[lower + near] + column[3] * (source[lower + far] - source[lower + near]);
        target[out + channel] = (above + lowerShare * (below - above) + 0.5) | 0;
      }
    }
  }
}
