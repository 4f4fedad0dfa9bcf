/**
 * The weightless primitives that a `Block` is made of.
 * @module
 */
import type { Axis, Dim, Feature } from './feature.js';
import { activated, type Activation } from './primitives/activations.js';
import { plus, times } from './primitives/arithmetic.js';
import { attention as attend } from './primitives/attention.js';
import * as layout from './primitives/layout.js';
import * as reductions from './primitives/reductions.js';
import * as sampling from './primitives/sampling.js';
import { stopGradient as stop } from './primitives/stop-gradient.js';

export { avgPool } from './primitives/avg-pool.js';

const indexOf = (axis: Axis): number => layout.AXIS_NAMES.indexOf(axis);

/** Applies an activation to each value. */
export function activate(x: Feature, activation: Activation): Feature {
  return activated(x, activation);
}

/** The sum of features. Axes of size 1 broadcast. */
export function add(...features: Feature[]): Feature {
  return features.reduce((a, b) => plus(a, b));
}

/** The product of features. Axes of size 1 broadcast. */
export function multiply(...features: Feature[]): Feature {
  return features.reduce((a, b) => times(a, b));
}

/** Each channel divided by the sum of all channels plus `epsilon`. */
export function shares(x: Feature, epsilon: number): Feature {
  return reductions.shares.apply([x], { epsilon });
}

/** The mean over `axes`, which are kept with size 1. */
export function mean(x: Feature, ...axes: Axis[]): Feature {
  return axes.length === 0 ? x : reductions.mean.apply([x], { axes: axes.map(indexOf).sort() });
}

/** The maximum over `axes`, which are kept with size 1. */
export function max(x: Feature, ...axes: Axis[]): Feature {
  // Innermost axis first, so that a tie goes to the first value in memory order.
  return axes
    .map(indexOf)
    .sort()
    .reduceRight((y, axis) => reductions.max.apply([y], { axis }), x);
}

/** Max-pooling with TensorFlow's 'same' padding, which never wins a window. */
export function maxPool(x: Feature, size: number, stride = 1): Feature {
  return sampling.maxPool.apply([x], { size: [size, size], stride, pad: 'same' });
}

/** Joins features along an axis. */
export function concat(features: readonly Feature[], axis: Axis = 'channels'): Feature {
  return features.length === 1 ? features[0] : layout.concat.apply([...features], { axis: indexOf(axis) });
}

/** Takes `size` positions along an axis, from `start` on. */
export function slice(x: Feature, start: Dim, size: Dim, axis: Axis = 'channels'): Feature {
  const part = layout.sliceAlong(x, indexOf(axis), start, size);
  return start === 0 && size !== null && size === x.shape[indexOf(axis)] ? x : part;
}

/** Nearest-neighbour resizing: output position i reads input position floor(i * in / out). */
export function resize(x: Feature, height: Dim, width: Dim): Feature {
  return sampling.resize.apply([x], { height, width });
}

/** Gives each image's values a new shape without moving them. */
export function reshape(x: Feature, height: Dim, width: Dim, channels: number): Feature {
  return layout.reshaped(x, [x.shape[0], height, width, channels]);
}

/** One head of attention: each position gets the mean of all positions' values, weighted by softmax(query · key / √width). */
export function attention(queries: Feature, keys: Feature, values: Feature): Feature {
  return attend.apply([queries, keys, values]);
}

/** The same values, through which no gradient passes. */
export function stopGradient(x: Feature): Feature {
  return stop.apply([x]);
}
