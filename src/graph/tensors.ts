import * as tf from '@tensorflow/tfjs';
import { product } from '../support/numbers.js';

export const lerp = (from: tf.Tensor, to: tf.Tensor, share: tf.Tensor | number): tf.Tensor =>
  tf.add(from, tf.mul(tf.sub(to, from), share));

/** Reads a tensor, and disposes it. */
export const takeValues = (tensor: tf.Tensor): Promise<Float32Array> =>
  tensor.data<'float32'>().finally(() => tensor.dispose());

export const valueCount = (weight: tf.LayerVariable): number => product(weight.shape as number[]);
