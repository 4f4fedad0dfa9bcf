import { sum } from '../support/numbers.js';
import { type Axis, AXIS_INDEX, type Dim, type Feature, type Shape, showShape } from './feature.js';

export function withSize(shape: Shape, axis: Axis, size: Dim): Shape {
  return shape.map((old, index) => (index === AXIS_INDEX[axis] ? size : old)) as unknown as Shape;
}

export function stridedShape([batch, height, width]: Shape, stride: number, channels: number): Shape {
  return [batch, height && Math.ceil(height / stride), width && Math.ceil(width / stride), channels];
}

export function sumOfSizes(sizes: readonly Dim[]): Dim {
  return sizes.includes(null) ? null : sum(sizes as number[]);
}

export function describeShapes(features: readonly Feature[]): string {
  return features.map((feature) => showShape(feature.shape)).join(' and ');
}

/** The size that all features have along an axis. Unknown sizes agree with anything. */
export function sharedSize(features: readonly Feature[], axis: number, problem: string): Dim {
  const known = features.map((feature) => feature.shape[axis]).filter((size) => size !== null);
  if (known.some((size) => size !== known[0])) {
    throw new Error(`${problem}: their ${['batch sizes', 'heights', 'widths', 'channels'][axis]} must be equal`);
  }
  return known[0] ?? null;
}
