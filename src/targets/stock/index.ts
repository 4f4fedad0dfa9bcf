// TensorFlow.js 4.22 lacks some kernels that stock layers need to train, and gets others wrong. This replaces them
// in its registry, so that our layers, stock layers and `fit` all get the right ones.
import * as tf from '@tensorflow/tfjs';
import { clamp, range } from '../../support/numbers.js';
import { maxPoolGradient } from '../webgpu/kernels/max-pool-gradient.js';
import { type Correction, type Corrections, poolWindow } from './correction.js';
import { wasmCorrections } from './wasm.js';

/** The stock kernels divide by the whole window, even where the mean was over the part of it inside the map. */
const AvgPoolGrad: Correction = ({ dy, input }, attributes, stock) => {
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

const corrections: Record<string, Corrections | undefined> = {
  cpu: {
    AvgPoolGrad,
    // It reads the wrong values for every image after the first.
    ResizeNearestNeighborGrad({ dy, images }, attributes, stock) {
      const each = tf.split(images, images.shape[0]);
      return tf.concat(tf.split(dy, each.length).map((one, at) => stock({ dy: one, images: each[at] }, attributes)));
    },
    // It swaps the height and width in its result's shape.
    ResizeBilinearGrad: (inputs, attributes, stock) => tf.reshape(stock(inputs, attributes), inputs.images.shape),
  },
  tensorflow: {
    // On a CPU, oneDNN corrupts the heap for a strided 1×1 kernel with few channels. Taking the pixels first avoids it.
    Conv2DBackpropFilter({ x, dy }, attributes, stock) {
      const { filterShape, strides, dataFormat } = attributes;
      const strided = [strides].flat().some((stride) => stride > 1);
      return strided && filterShape[0] * filterShape[1] === 1 && dataFormat !== 'NCHW'
        ? stock({ x: tf.maxPool(x, 1, strides, 'valid'), dy }, { ...attributes, strides: 1 })
        : stock({ x, dy }, attributes);
    },
  },
  wasm: { AvgPoolGrad, ...wasmCorrections },
  webgl: { AvgPoolGrad },
  webgpu: {
    AvgPoolGrad,
    // The stock one is slow, and gives a tie to the last maximum where the other backends give it to the first.
    MaxPoolGrad: ({ dy, input, output }, attributes) =>
      maxPoolGradient(dy, input, output, poolWindow(input, attributes)),
  },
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
          const result = stock.kernelFunc({ inputs, attrs: attrs as never, backend }) as tf.TensorInfo;
          return result instanceof tf.Tensor ? result : tf.engine().makeTensorFromTensorInfo(result);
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

const corrected = new Set<string>();

/** Corrects the current backend, once. That cannot be done on import, since its package may be imported after ours. */
export function correctStockKernels(): void {
  const backend = tf.getBackend();
  if (corrected.has(backend)) return;
  corrected.add(backend);
  tf.registerGradient(maxGradient);
  for (const [name, correction] of Object.entries(corrections[backend] ?? {})) replaceKernel(name, backend, correction);
}
