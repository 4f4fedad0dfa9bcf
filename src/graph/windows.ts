// The geometry of a window that slides over a feature map.
import { sum } from '../support/numbers.js';
import type { Dim } from './feature.js';

/** Zeros before and after the rows, and before and after the columns. */
export type Padding = readonly [rows: [number, number], columns: [number, number]];

/** PyTorch's usual padding: half the kernel on every side. */
export const centredPadding = ([height, width]: readonly number[]): Padding => [
  [height >> 1, height >> 1],
  [width >> 1, width >> 1],
];

export const NO_PADDING = centredPadding([1, 1]);

/** TensorFlow's 'same'. At stride 1 with an odd kernel it is centred; otherwise it may shift the window. */
export function samePadding(input: readonly Dim[], kernel: readonly number[], stride: number): Padding {
  const along = (axis: number): [number, number] => {
    const total = Math.max(0, kernel[axis] - (input[axis + 1]! % stride || stride));
    return [total >> 1, total - (total >> 1)];
  };
  return [along(0), along(1)];
}

/** Where a window of `kernel` lands as it slides over `input`. */
export function slidingShape(
  input: readonly Dim[],
  kernel: readonly number[],
  stride: number,
  padding: Padding,
): Dim[] {
  return input.map((size, axis) =>
    axis % 3 === 0 ? size : size && Math.floor((size + sum(padding[axis - 1]) - kernel[axis - 1]) / stride) + 1,
  );
}
