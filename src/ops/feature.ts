import type * as tf from '@tensorflow/tfjs';
import type { Activation } from './activations.js';

/** A size, or null where it is only known when the layer runs. */
export type Dim = number | null;
export type Shape = readonly [batch: Dim, height: Dim, width: Dim, channels: number];
export type Axis = 'height' | 'width' | 'channels';
export const AXIS_INDEX = { height: 1, width: 2, channels: 3 } as const;

export interface Weight {
  readonly shape: readonly number[];
  /** Looked up late, so that a layer can be traced before it is built. */
  variable(): tf.LayerVariable;
}

export interface Norm<T = Weight> {
  gamma: T;
  beta: T;
  mean: T;
  variance: T;
  epsilon: number;
}

export interface ConvOperation {
  kind: 'conv';
  /** [height, width, in, out], or [height, width, in, multiplier] if depthwise. Both sides are odd. */
  kernel: Weight;
  depthwise: boolean;
  stride: number;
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
  | { kind: 'maxPool'; size: number; stride: number }
  | { kind: 'concat'; axis: Axis }
  | { kind: 'slice'; axis: Axis; start: Dim }
  | { kind: 'resize' | 'reshape' };

/** A symbolic NHWC feature map: one operation on earlier features. It holds no data. */
export class Feature {
  constructor(
    readonly operation: Operation,
    readonly inputs: readonly Feature[],
    readonly shape: Shape,
  ) {}

  get height(): Dim {
    return this.shape[1];
  }

  get width(): Dim {
    return this.shape[2];
  }

  get channels(): number {
    return this.shape[3];
  }
}

export function inputFeature(shape: Shape): Feature {
  return new Feature({ kind: 'input' }, [], shape);
}

export function showShape(shape: readonly Dim[]): string {
  return `[${shape.map(String).join(', ')}]`;
}
