import * as tf from '@tensorflow/tfjs';
import { product } from '../../support/numbers.js';
import type { Weight } from '../feature.js';

/** A weight whose values are on the host. After `freeze`, every weight of a graph is one. */
export interface Constant extends Weight {
  readonly values: Float32Array;
}

export function constant(shape: readonly number[], values: Float32Array): Constant {
  return { shape, values, read: () => tf.tensor(values, [...shape]) };
}

export function computed(shape: readonly number[], valueAt: (index: number) => number): Constant {
  const values = new Float32Array(product(shape));
  for (let index = 0; index < values.length; index++) values[index] = valueAt(index);
  return constant(shape, values);
}

export const valuesOf = (weight: Weight): Float32Array => (weight as Constant).values;
