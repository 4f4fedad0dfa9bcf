import * as tf from '@tensorflow/tfjs';
import { type Feature, type Primitive, primitive } from '../feature.js';

/** The products of two stacks of matrices, either of which may be transposed first. */
export const matMul: Primitive<{ transposeA: boolean; transposeB: boolean }> = primitive({
  name: 'matMul',
  shape: ([a, b], { transposeA, transposeB }) => [a.shape[0], a.shape[transposeA ? 2 : 1], b.shape[transposeB ? 1 : 2]],
  kernel: ([a, b], { attributes }) => tf.matMul(a, b, attributes.transposeA, attributes.transposeB),
  gradient: (dy, { inputs: [a, b], attributes: { transposeA, transposeB } }) => [
    transposeA ? matrixProduct(b, dy, transposeB, true) : matrixProduct(dy, b, false, !transposeB),
    transposeB ? matrixProduct(dy, a, true, transposeA) : matrixProduct(a, dy, !transposeA, false),
  ],
});

export const matrixProduct = (a: Feature, b: Feature, transposeA = false, transposeB = false): Feature =>
  matMul.apply([a, b], { transposeA, transposeB });
