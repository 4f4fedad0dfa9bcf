import { sum } from '../support/numbers.js';
import {
  type Axis,
  AXIS_INDEX,
  type ConvGeometry,
  type ConvOperation,
  type Dim,
  Feature,
  type Padding,
  type Shape,
  showShape,
  type Weight,
} from './feature.js';

export function withSize(shape: Shape, axis: Axis, size: Dim): Shape {
  return shape.map((old, index) => (index === AXIS_INDEX[axis] ? size : old)) as unknown as Shape;
}

export function stridedShape([batch, height, width, channels]: Shape, stride: number): Shape {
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

/** PyTorch's usual padding: half the kernel on every side. */
export function centredPadding([height, width]: readonly number[]): Padding {
  return [
    [height >> 1, height >> 1],
    [width >> 1, width >> 1],
  ];
}

/** TensorFlow's 'same'. At stride 1 with an odd kernel it is centred; otherwise it may shift the window. */
export function samePadding(input: readonly Dim[], kernel: readonly number[], stride: number): Padding {
  const along = (axis: number): [number, number] => {
    const total = Math.max(0, kernel[axis] - (input[axis + 1]! % stride || stride));
    return [total >> 1, total - (total >> 1)];
  };
  return [along(0), along(1)];
}

export function convOutChannels(kernel: readonly number[], depthwise: boolean): number {
  return depthwise ? kernel[2] * kernel[3] : kernel[3];
}

export function convOutputShape<Size extends Dim>(
  input: readonly Size[],
  kernel: readonly number[],
  { depthwise, stride, padding }: ConvGeometry,
): [Size, Size, Size, number] {
  const along = (axis: number): Size => {
    const size = input[axis + 1];
    return (size && Math.floor((size + sum(padding[axis]) - kernel[axis]) / stride) + 1) as Size;
  };
  return [input[0], along(0), along(1), convOutChannels(kernel, depthwise)];
}

export function convFeature(x: Feature, conv: Omit<ConvOperation, 'kind'>): Feature {
  return new Feature({ ...conv, kind: 'conv' }, [x], convOutputShape(x.shape, conv.kernel.shape, conv));
}

export function vectorFeature(weight: Weight): Feature {
  return new Feature({ kind: 'vector', weight }, [], [1, 1, 1, weight.shape[0]]);
}
