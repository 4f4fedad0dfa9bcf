import { boundsOf, type Box, clipBox, type Size } from '../boxes/box.js';
import { blankImage, type RgbImage } from './image.js';
import { resizeImage } from './resize.js';

/** Where a picture lies in the padded frame that a model sees. */
export interface Letterbox {
  source: Size;
  scale: number;
  resized: Size;
  frame: Size;
  left: number;
  top: number;
}

export interface LetterboxOptions {
  /** Pads only up to the next multiple of this, not to the whole target. */
  minimalStride?: number;
  allowUpscale?: boolean;
}

/** Python's rounding, which YOLOv7's sizes follow. */
function roundHalfToEven(value: number): number {
  return value % 1 === 0.5 ? 2 * Math.round(value / 2) : Math.round(value);
}

export function planLetterbox({ width, height }: Size, target: Size, options: LetterboxOptions = {}): Letterbox {
  const { minimalStride = Infinity, allowUpscale = true } = options;
  const scale = Math.min(target.height / height, target.width / width, allowUpscale ? Infinity : 1);
  const fit = (side: number): number => Math.max(1, roundHalfToEven(side * scale));
  const resized = { width: fit(width), height: fit(height) };
  const padX = (target.width - resized.width) % minimalStride;
  const padY = (target.height - resized.height) % minimalStride;
  const frame = { width: resized.width + padX, height: resized.height + padY };
  return { source: { width, height }, scale, resized, frame, left: padX >> 1, top: padY >> 1 };
}

/** `image` is the source, or a copy of it that already has the size `resized`. */
export function applyLetterbox(image: RgbImage, { resized, frame, left, top }: Letterbox, antialias = true): RgbImage {
  const { data } = resizeImage(image, resized, antialias);
  const result = blankImage(frame);
  const rowLength = resized.width * 3;
  for (let row = 0; row < resized.height; row++) {
    result.data.set(data.subarray(row * rowLength, (row + 1) * rowLength), ((top + row) * frame.width + left) * 3);
  }
  return result;
}

/** Maps a box in the frame back to the source, by the whole pixels that the picture was really given. */
export function boxInSource(box: Box, { source, resized, left, top }: Letterbox): Box {
  const toX = (x: number): number => ((x - left) * source.width) / resized.width;
  const toY = (y: number): number => ((y - top) * source.height) / resized.height;
  return clipBox([toX(box[0]), toY(box[1]), toX(box[2]), toY(box[3])], boundsOf(source));
}
