// TensorFlow.js 4.22 lacks some kernels that stock layers need to train, and gets others wrong. Each target replaces
// those in its registry, so that our layers, stock layers and `fit` all get the right ones.
import * as tf from '@tensorflow/tfjs';
import { tensorOf } from '../graph/tfjs-core.js';
import { clamp, range } from '../support/numbers.js';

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

type Window = tf.backend_util.Conv2DInfo;

export const poolWindow = (x: tf.Tensor4D, { filterSize, strides, pad, dimRoundingMode }: Attributes): Window =>
  tf.backend_util.computePool2DInfo(x.shape, filterSize, strides, 1, pad, dimRoundingMode);

/** The stock kernels divide by the whole window, even where the mean was over the part of it inside the map. */
export const AvgPoolGrad: Correction = ({ dy, input }, attributes, stock) => {
  const { padInfo, strideHeight, strideWidth, filterHeight, filterWidth } = poolWindow(input, attributes);
  const boosts = (axis: 1 | 2, size: number, stride: number, margin: number): number[] =>
    range(dy.shape[axis]).map((cell) => {
      const [start, end] = [0, size].map((edge) => clamp(cell * stride - margin + edge, 0, input.shape[axis]));
      return size / Math.max(1, end - start);
    });
  const byRow = tf.reshape(boosts(1, filterHeight, strideHeight, padInfo.top), [-1, 1, 1]);
  const byColumn = tf.reshape(boosts(2, filterWidth, strideWidth, padInfo.left), [-1, 1]);
  return stock({ dy: tf.mul(dy, tf.mul(byRow, byColumn)), input }, attributes);
};

function replaceKernel(kernelName: string, backendName: string, correction: Correction): void {
  const stock = tf.getKernel(kernelName, backendName);
  // The ESM and CommonJS builds may both be loaded, and a correction applied twice is a fault.
  if (stock && 'corrected' in stock) return;
  if (stock) tf.unregisterKernel(kernelName, backendName);
  tf.registerKernel({
    ...{ ...stock, corrected: true },
    kernelName,
    backendName,
    kernelFunc: ({ inputs, attrs, backend }) =>
      tf.tidy(() =>
        correction(inputs as never, attrs as never, (inputs, attrs) => {
          return tensorOf(stock.kernelFunc({ inputs, attrs: attrs as never, backend }) as tf.TensorInfo);
        }),
      ),
  });
}

/** The stock gradient gives each of tied maxima the whole, which multiplies it. They share it, as in TensorFlow. */
const maxGradient: tf.GradConfig = {
  kernelName: 'Max',
  inputsToSave: ['x'],
  outputsToSave: [true],
  gradFunc: (dy, [x, y], { reductionIndices }) => ({
    x() {
      const axes = tf.util.parseAxisParam(reductionIndices as number[], x.shape);
      const kept = x.shape.map((size, axis) => (axes.includes(axis) ? 1 : size));
      // Not a cast, which on WebGPU leaves integers that a sum cannot read.
      const winners = tf.where(tf.equal(x, tf.reshape(y, kept)), tf.onesLike(x), tf.zerosLike(x));
      return tf.mul(winners, tf.div(tf.reshape(dy as tf.Tensor, kept), tf.sum(winners, axes, true)));
    },
  }),
};

export function applyCorrections(backend: string, corrections: Corrections): void {
  tf.registerGradient(maxGradient);
  for (const [name, correction] of Object.entries(corrections)) replaceKernel(name, backend, correction);
}
