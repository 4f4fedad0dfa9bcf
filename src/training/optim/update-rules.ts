import * as tf from '@tensorflow/tfjs';
import { lerp } from '../../graph/tensors.js';

/** The numbers that change from update to update. */
export const RATE_NAMES = [
  'rate',
  'biasRate',
  'momentum',
  // Adam's corrections for its moments' start at zero.
  'meanCorrection',
  'squareCorrection',
  // The share of the newest weights in their moving average.
  'averageShare',
] as const;
export type StepRates<T = number> = Record<(typeof RATE_NAMES)[number], T>;

export const ADAM_BETA2 = 0.999;
const ADAM_EPSILON = 1e-8;

export interface UpdateRule {
  /** What it remembers of each weight. */
  slotNames: readonly string[];
  /** Updates `slots` and returns the direction that the weight moves against. `decay` is 0 for most weights. */
  direction(
    weight: tf.Tensor,
    gradient: tf.Tensor,
    slots: tf.Variable[],
    decay: number,
    rates: StepRates<tf.Tensor>,
  ): tf.Tensor;
}

const withDecay = (direction: tf.Tensor, weight: tf.Tensor, decay: number): tf.Tensor =>
  decay === 0 ? direction : tf.add(direction, tf.mul(weight, decay));

function nesterov(push: tf.Tensor, velocity: tf.Variable, momentum: tf.Tensor): tf.Tensor {
  velocity.assign(tf.add(tf.mul(velocity, momentum), push));
  return tf.add(push, tf.mul(velocity, momentum));
}

export const sgd: UpdateRule = {
  slotNames: ['velocity'],
  direction: (weight, gradient, [velocity], decay, { momentum }) =>
    nesterov(withDecay(gradient, weight, decay), velocity, momentum),
};

export const adamw: UpdateRule = {
  slotNames: ['mean', 'square'],
  direction(weight, gradient, [mean, square], decay, { momentum, meanCorrection, squareCorrection }) {
    mean.assign(lerp(gradient, mean, momentum));
    square.assign(lerp(square, tf.square(gradient), 1 - ADAM_BETA2));
    const scale = tf.add(tf.sqrt(tf.mul(square, squareCorrection)), ADAM_EPSILON);
    return withDecay(tf.div(tf.mul(mean, meanCorrection), scale), weight, decay);
  },
};

/** The quintic of Jordan et al. (2024). Repeating it drives every singular value to about 1. */
const QUINTIC = [3.4445, -4.775, 2.0315];
const QUINTIC_STEPS = 5;

/** Brings each matrix of a stack near to the orthogonal one that is closest to it (Newton-Schulz). */
export function orthogonalize(stack: tf.Tensor): tf.Tensor {
  const [, rows, columns] = stack.shape;
  const tall = rows >= columns;
  let x = tf.tidy(() => tf.div(stack, tf.add(tf.sqrt(tf.sum(tf.square(stack), [1, 2], true)), 1e-12)));
  const diagonal = tf.mul(tf.eye(Math.min(rows, columns)), QUINTIC[0]);
  for (let step = 0; step < QUINTIC_STEPS; step++) {
    const previous = x;
    x = tf.tidy(() => {
      const gram = tf.matMul(x, x, tall, !tall);
      const factor = tf.add(tf.add(tf.mul(gram, QUINTIC[1]), tf.mul(tf.matMul(gram, gram), QUINTIC[2])), diagonal);
      return tall ? tf.matMul(x, factor) : tf.matMul(factor, x);
    });
    previous.dispose();
  }
  return x;
}

/** The root mean square of an update, in units of the rate. One rate then serves Muon and AdamW (Liu et al., 2025). */
const MUON_STEP = 0.4;

/** Muon (Jordan et al., 2024), for a pack of matrices of one shape: momentum, made orthogonal. */
export const muon = (rows: number, columns: number): UpdateRule => ({
  slotNames: ['velocity'],
  direction(weight, gradient, [velocity], decay, { momentum }) {
    const turned = orthogonalize(tf.reshape(nesterov(gradient, velocity, momentum), [-1, rows, columns]));
    return withDecay(tf.mul(tf.reshape(turned, [-1]), MUON_STEP * Math.sqrt(Math.max(rows, columns))), weight, decay);
  },
});
