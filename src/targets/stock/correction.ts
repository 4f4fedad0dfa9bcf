import * as tf from '@tensorflow/tfjs';

type Tensors = Record<string, tf.Tensor4D>;

/** The attributes of the kernels that slide a window. Each kernel has only some of them. */
export interface Attributes {
  strides: number | [number, number];
  dilations?: number | [number, number];
  pad: 'same' | 'valid' | number | tf.backend_util.ExplicitPadding;
  dimRoundingMode?: 'floor' | 'round' | 'ceil';
  dataFormat?: 'NHWC' | 'NCHW';
  filterSize: number | [number, number];
  filterShape: [number, number, number, number];
  inputShape: [number, number, number, number];
  numSegments: number;
}

/** Stands in for one of TensorFlow.js's kernels. `stock` runs the one that it replaces. */
export type Correction = (
  inputs: Tensors,
  attributes: Attributes,
  stock: (inputs: Record<string, tf.Tensor>, attributes: Attributes) => tf.Tensor,
) => tf.Tensor;

/** By the kernel's name. */
export type Corrections = Record<string, Correction>;

export type Window = tf.backend_util.Conv2DInfo;

export const poolWindow = (x: tf.Tensor4D, { filterSize, strides, pad, dimRoundingMode }: Attributes): Window =>
  tf.backend_util.computePool2DInfo(x.shape, filterSize, strides, 1, pad, dimRoundingMode);
