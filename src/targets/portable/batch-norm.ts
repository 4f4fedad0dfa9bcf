import * as tf from '@tensorflow/tfjs';
import type { Norm } from '../../graph/feature.js';
import type { BatchNormResult, NormGradients } from './kernels.js';

/** Every axis but the channels. */
export const POSITIONS = [0, 1, 2];

export function positionCount(x: tf.Tensor): number {
  return x.size / x.shape[3]!;
}

export function normalize(x: tf.Tensor, { mean, variance, beta, gamma, epsilon }: Norm<tf.Tensor>): tf.Tensor {
  return tf.batchNorm(x, mean, variance, beta, gamma, epsilon);
}

export function normalizeBatch(x: tf.Tensor, norm: Norm<tf.Tensor>): BatchNormResult {
  const { mean, variance } = tf.moments(x, POSITIONS);
  return { output: normalize(x, { ...norm, mean, variance }), mean, variance, reserves: [] };
}

function gradients(dy: tf.Tensor, x: tf.Tensor, norm: Norm<tf.Tensor>, throughStatistics: boolean): NormGradients {
  const inverseDeviation = tf.rsqrt(tf.add(norm.variance, norm.epsilon));
  const standardized = tf.mul(tf.sub(x, norm.mean), inverseDeviation);
  const beta = tf.sum(dy, POSITIONS);
  const gamma = tf.sum(tf.mul(dy, standardized), POSITIONS);
  const count = positionCount(x);
  const centred = throughStatistics
    ? tf.sub(dy, tf.add(tf.div(beta, count), tf.mul(standardized, tf.div(gamma, count))))
    : dy;
  return { input: tf.mul(centred, tf.mul(norm.gamma, inverseDeviation)), gamma, beta };
}

export function normalizeGradient(dy: tf.Tensor, x: tf.Tensor, norm: Norm<tf.Tensor>): NormGradients {
  return gradients(dy, x, norm, false);
}

export function normalizeBatchGradient(dy: tf.Tensor, x: tf.Tensor, norm: Norm<tf.Tensor>): NormGradients {
  return gradients(dy, x, norm, true);
}
