import * as tf from '@tensorflow/tfjs';
import { activations } from '../../graph/primitives/activations.js';
import { normalize, normalizeBatch, normalizeBatchGradient } from './batch-norm.js';
import { convInputGradient, convKernelGradient, convolve } from './conv.js';
import { type Kernels, runKernel } from './kernels.js';

/** The definition that every other set of kernels is tested against. */
export const portableKernels: Kernels = {
  convolve,
  convInputGradient,
  convKernelGradient,
  addBias: (x, bias) => tf.add(x, bias),
  normalize,
  normalizeBatch,
  normalizeBatchGradient,
  activate: (x, activation) => activations[activation].apply(x),
  activationGradient: (dy, x, activation) => tf.mul(dy, activations[activation].slope(x)),
  maxPoolGradient: (dy, x, y, size, stride) =>
    runKernel(tf.MaxPoolGrad, { dy, input: x, output: y }, { filterSize: size, strides: stride, pad: 'same' }),
};
