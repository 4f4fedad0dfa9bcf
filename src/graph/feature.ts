import type * as tf from '@tensorflow/tfjs';
import type { Activation } from './primitives/activations.js';

/** A size, or null where it is only known when the layer runs. */
export type Dim = number | null;
/** The shape of a feature map. */
export type Shape = readonly [batch: Dim, height: Dim, width: Dim, channels: number];
/** An axis of a feature map, other than the batch. */
export type Axis = 'height' | 'width' | 'channels';
export const AXIS_INDEX = { height: 1, width: 2, channels: 3 } as const;

/** A layer's weight, or a value that a compiler pass derives from some. Read it inside `tf.tidy`. */
export interface Weight {
  readonly shape: readonly number[];
  read(): tf.Tensor;
}

export interface StoredWeight extends Weight {
  variable(): tf.LayerVariable;
}

/** `variable` is looked up late, so that a layer can be traced before it is built. */
export function storedWeight(shape: readonly number[], variable: () => tf.LayerVariable): StoredWeight {
  return { shape, variable, read: () => variable().read() };
}

/** Zeros before and after the rows, and before and after the columns. */
export type Padding = readonly [rows: [number, number], columns: [number, number]];

export interface ConvGeometry {
  depthwise: boolean;
  stride: number;
  padding: Padding;
}

export interface Norm<T = StoredWeight> {
  gamma: T;
  beta: T;
  mean: T;
  variance: T;
  epsilon: number;
}

export interface ConvOperation extends ConvGeometry {
  kind: 'conv';
  /** [height, width, in, out], or [height, width, in, multiplier] if depthwise. */
  kernel: Weight;
  bias?: Weight;
  norm?: Norm;
  activation: Activation;
}

/** Everything that a layer can be made of. */
export type Operation =
  | { kind: 'input' }
  | { kind: 'vector'; weight: Weight }
  | ConvOperation
  | { kind: 'batchNorm'; norm: Norm }
  | { kind: 'activate'; activation: Activation }
  | { kind: 'add' | 'multiply' }
  | { kind: 'shares'; epsilon: number }
  | { kind: 'mean' | 'max'; axes: readonly Axis[] }
  | { kind: 'maxPool'; size: number; stride: number; pad: 'same' | 'valid' }
  | { kind: 'concat'; axis: Axis }
  | { kind: 'slice'; axis: Axis; start: Dim }
  | { kind: 'resize' }
  | { kind: 'reshape' }
  | { kind: 'softmax' };

/** A symbolic NHWC feature map: one operation on earlier features. It holds no data. */
export class Feature {
  constructor(
    /** @internal */
    readonly operation: Operation,
    /** @internal */
    readonly inputs: readonly Feature[],
    readonly shape: Shape,
  ) {}

  /** Null while a layer is built for unknown sizes. */
  get height(): Dim {
    return this.shape[1];
  }

  /** Null while a layer is built for unknown sizes. */
  get width(): Dim {
    return this.shape[2];
  }

  /** Always known. */
  get channels(): number {
    return this.shape[3];
  }
}

/** The layer that reads it checks the shape. */
export function inputFeature(shape: readonly Dim[]): Feature {
  return new Feature({ kind: 'input' }, [], shape as Shape);
}

export function showShape(shape: readonly Dim[]): string {
  return `[${shape.map(String).join(', ')}]`;
}
