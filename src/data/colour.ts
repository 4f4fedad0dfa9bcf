import type { RgbImage } from './image.js';

/** One channel's drop from the brightest, as a share of the chroma. `sector` is its distance round the hue circle. */
function drop(sector: number): number {
  const wrapped = sector >= 6 ? sector - 6 : sector;
  return Math.max(0, Math.min(wrapped, 4 - wrapped, 1));
}

/** Multiplies hue, saturation and value by the three gains, in place. */
export function scaleHsv({ data }: RgbImage, hueGain: number, saturationGain: number, valueGain: number): void {
  for (let at = 0; at < data.length; at += 3) {
    const red = data[at];
    const green = data[at + 1];
    const blue = data[at + 2];
    const brightest = Math.max(red, green, blue);
    const range = brightest - Math.min(red, green, blue);
    const value = Math.min(255, brightest * valueGain);

    let hue = 0;
    let chroma = 0;
    if (range > 0) {
      if (brightest === red) hue = (green - blue) / range + (green < blue ? 6 : 0);
      else hue = brightest === green ? (blue - red) / range + 2 : (red - green) / range + 4;
      hue *= hueGain;
      if (hue >= 6) hue -= 6;
      chroma = value * Math.min(1, (range / brightest) * saturationGain);
    }
    data[at] = (value - chroma * drop(hue + 5) + 0.5) | 0;
    data[at + 1] = (value - chroma * drop(hue + 3) + 0.5) | 0;
    data[at + 2] = (value - chroma * drop(hue + 1) + 0.5) | 0;
  }
}
