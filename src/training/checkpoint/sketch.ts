// A few numbers that stand for many. Unlike a hash, they survive the rounding in which backends differ.
import { Random } from '../../support/random.js';

/** The norm, then random projections. */
export type Sketch = number[];

const PROJECTIONS = 4;

/** Null if a value is not finite. */
export function sketchOf(values: ArrayLike<number>): Sketch | null {
  const random = new Random(0);
  const projections = new Float64Array(PROJECTIONS);
  let squares = 0;
  for (let index = 0; index < values.length; index++) {
    projections[index % PROJECTIONS] += values[index] * random.uniform(-1, 1);
    squares += values[index] ** 2;
  }
  if (!Number.isFinite(squares)) return null;
  return [Math.sqrt(squares), ...projections].map((value) => Number(value.toPrecision(7)));
}

/** `tolerance` is a share of the norm. */
export function isClose(a: Sketch, b: Sketch, tolerance: number): boolean {
  return a.every((value, index) => Math.abs(value - b[index]) <= tolerance * Math.max(a[0], b[0]));
}
