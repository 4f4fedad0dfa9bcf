import * as tf from '@tensorflow/tfjs';
import { LEAKY_SLOPE } from '../../graph/primitives/activations.js';
import { positionCount } from '../portable/batch-norm.js';
import { namedPadding } from '../portable/conv.js';
import { portableKernels } from '../portable/index.js';
import type { Kernels } from '../portable/kernels.js';
import { runNative } from './native.js';

const FUSED_NORM_OUTPUTS = 6;
const FUSED_NORM_GRADIENT_OUTPUTS = 5;

// The convolution gradients stay portable on purpose: with explicit padding they lose oneDNN and run 3 to 6 times slower.
export const tensorflowKernels: Kernels = {
  ...portableKernels,

  convolve(x, kernel, geometry) {
    const { depthwise, stride, padding } = geometry;
    if (depthwise || namedPadding(x, kernel, geometry)) return portableKernels.convolve(x, kernel, geometry);
    return runNative('Conv2D', [x, kernel], {
      strides: [1, stride, stride, 1],
      padding: 'EXPLICIT',
      explicit_paddings: [0, 0, ...padding.flat(), 0, 0],
    })[0];
  },

  // Unlike a broadcast sum, TensorFlow fuses this into the convolution before it.
  addBias: (x, bias) => runNative('BiasAdd', [x, bias])[0],

  normalize(x, { gamma, beta, mean, variance, epsilon }) {
    const attributes = { U: 'float32', epsilon, is_training: false };
    return runNative('FusedBatchNormV3', [x, gamma, beta, mean, variance], attributes, FUSED_NORM_OUTPUTS)[0];
  },

  normalizeBatch(x, { gamma, beta, epsilon }) {
    const unused = tf.zeros([0]);
    const [output, mean, unbiased, ...reserves] = runNative(
      'FusedBatchNormV3',
      [x, gamma, beta, unused, unused],
      { U: 'float32', epsilon, is_training: true },
      FUSED_NORM_OUTPUTS,
    );
    return { output, mean, variance: tf.mul(unbiased, 1 - 1 / positionCount(x)), reserves };
  },

  normalizeBatchGradient(dy, x, norm, reserves) {
    const [input, gamma, beta] = runNative(
      'FusedBatchNormGradV3',
      [dy, x, norm.gamma, ...reserves],
      { U: 'float32', epsilon: norm.epsilon, is_training: true },
      FUSED_NORM_GRADIENT_OUTPUTS,
    );
    return { input, gamma, beta };
  },

  // In a graph, oneDNN takes this gradient only if the pooling is beside it, so pooling again saves time.
  maxPoolGradient: (dy, x, _, size, stride) =>
    portableKernels.maxPoolGradient(dy, x, tf.maxPool(x as tf.Tensor4D, size, stride, 'same'), size, stride),

  activationGradient(dy, x, activation) {
    if (activation === 'relu') return runNative('ReluGrad', [dy, x])[0];
    if (activation === 'leakyRelu') return runNative('LeakyReluGrad', [dy, x], { alpha: LEAKY_SLOPE })[0];
    if (activation !== 'silu') return portableKernels.activationGradient(dy, x, activation);
    // SigmoidGrad(s, x) is x * s * (1 - s) in one pass over the data.
    const gate = tf.sigmoid(x);
    return tf.mul(dy, tf.add(gate, runNative('SigmoidGrad', [gate, x])[0]));
  },
};
