import { clamp } from '../support/numbers.js';
import { option, type Rule } from '../support/options.js';

/** Left, top, right and bottom, in pixels. */
export type Box = [x1: number, y1: number, x2: number, y2: number];

export interface Size {
  width: number;
  height: number;
}

/** One side of a square, or [height, width]. */
export type ImageSize = number | readonly number[];

export const sidesRule = (side: Rule<number>): Rule<ImageSize> => side.or(option.list(side, 2));

export function sizeOf(size: ImageSize): Size {
  return typeof size === 'number' ? { height: size, width: size } : { height: size[0], width: size[1] };
}

/** A box, and the position of its class among the names. */
export interface LabelledBox {
  box: Box;
  classId: number;
}

export interface ScoredBox extends LabelledBox {
  score: number;
}

export function boxAround(centreX: number, centreY: number, width: number, height: number): Box {
  return [centreX - width / 2, centreY - height / 2, centreX + width / 2, centreY + height / 2];
}

export function boxArea(box: Box): number {
  return (box[2] - box[0]) * (box[3] - box[1]);
}

export const shorterSide = (box: Box): number => Math.min(box[2] - box[0], box[3] - box[1]);

export const longerSide = (box: Box): number => Math.max(box[2] - box[0], box[3] - box[1]);

export function clipBox(box: Box, [left, top, right, bottom]: Box): Box {
  return [
    clamp(box[0], left, right),
    clamp(box[1], top, bottom),
    clamp(box[2], left, right),
    clamp(box[3], top, bottom),
  ];
}

/** How much of a box lies in a region. */
export const shareIn = (box: Box, region: Box): number => boxArea(clipBox(box, region)) / boxArea(box);

export function boundsOf({ width, height }: Size): Box {
  return [0, 0, width, height];
}

export function iou(a: Box, b: Box): number {
  const width = Math.min(a[2], b[2]) - Math.max(a[0], b[0]);
  const height = Math.min(a[3], b[3]) - Math.max(a[1], b[1]);
  if (width <= 0 || height <= 0) return 0;
  return (width * height) / (boxArea(a) + boxArea(b) - width * height);
}
