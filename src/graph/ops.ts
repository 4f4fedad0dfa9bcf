/**
 * The weightless primitives that a `Block` is made of.
 * @module
 */
// Each checks its inputs and works out its shape; run.ts holds what they compute.
import { type Axis, AXIS_INDEX, type Dim, Feature, type Shape, showShape } from './feature.js';
import type { Activation } from './primitives/activations.js';
import { describeShapes, sharedSize, stridedShape, sumOfSizes, withSize } from './shapes.js';

/** Applies an activation to each value. */
export function activate(x: Feature, activation: Activation): Feature {
  return activation === 'linear' ? x : new Feature({ kind: 'activate', activation }, [x], x.shape);
}

function elementwise(kind: 'add' | 'multiply', a: Feature, b: Feature): Feature {
  const shape = a.shape.map((size, axis) => {
    if (size === 1) return b.shape[axis];
    return b.shape[axis] === 1 ? size : sharedSize([a, b], axis, `cannot ${kind} ${describeShapes([a, b])}`);
  });
  return new Feature({ kind }, [a, b], shape as unknown as Shape);
}

/** The sum of features. Axes of size 1 broadcast. */
export function add(...features: Feature[]): Feature {
  return features.reduce((a, b) => elementwise('add', a, b));
}

/** The product of features. Axes of size 1 broadcast. */
export function multiply(...features: Feature[]): Feature {
  return features.reduce((a, b) => elementwise('multiply', a, b));
}

/** Each channel divided by the sum of all channels plus `epsilon`. */
export function shares(x: Feature, epsilon: number): Feature {
  return new Feature({ kind: 'shares', epsilon }, [x], x.shape);
}

function reduce(kind: 'mean' | 'max', x: Feature, axes: readonly Axis[]): Feature {
  return new Feature(
    { kind, axes },
    [x],
    axes.reduce((shape, axis) => withSize(shape, axis, 1), x.shape),
  );
}

/** The mean over `axes`, which are kept with size 1. */
export function mean(x: Feature, ...axes: Axis[]): Feature {
  return reduce('mean', x, axes);
}

/** The maximum over `axes`, which are kept with size 1. */
export function max(x: Feature, ...axes: Axis[]): Feature {
  return reduce('max', x, axes);
}

/** Max-pooling with TensorFlow's 'same' padding, which never wins a window. */
export function maxPool(x: Feature, size: number, stride = 1): Feature {
  return new Feature({ kind: 'maxPool', size, stride, pad: 'same' }, [x], stridedShape(x.shape, stride));
}

/** Joins features along an axis. */
export function concat(features: readonly Feature[], axis: Axis = 'channels'): Feature {
  const problem = `cannot join ${describeShapes(features)} along ${axis}`;
  const shape = features[0].shape.map((_, index) =>
    index === AXIS_INDEX[axis]
      ? sumOfSizes(features.map((feature) => feature.shape[index]))
      : sharedSize(features, index, problem),
  );
  return new Feature({ kind: 'concat', axis }, features, shape as unknown as Shape);
}

/** Takes `size` positions along an axis, from `start` on. */
export function slice(x: Feature, start: Dim, size: Dim, axis: Axis = 'channels'): Feature {
  const available = x.shape[AXIS_INDEX[axis]];
  const end = sumOfSizes([start, size]);
  if (end !== null && available !== null) {
    if (end > available) throw new Error(`cannot take ${axis} ${start} to ${end} of ${showShape(x.shape)}`);
    if (size === available) return x;
  }
  return new Feature({ kind: 'slice', axis, start }, [x], withSize(x.shape, axis, size));
}

/** Nearest-neighbour resizing: output position i reads input position floor(i * in / out). */
export function resize(x: Feature, height: Dim, width: Dim): Feature {
  return new Feature({ kind: 'resize' }, [x], [x.shape[0], height, width, x.channels]);
}

/** Gives each image's values a new shape without moving them. */
export function reshape(x: Feature, height: Dim, width: Dim, channels: number): Feature {
  const shape: Shape = [x.shape[0], height, width, channels];
  if (x.height && x.width && height && width && x.height * x.width * x.channels !== height * width * channels) {
    throw new Error(`cannot reshape ${showShape(x.shape)} to ${showShape(shape)}`);
  }
  return new Feature({ kind: 'reshape' }, [x], shape);
}
