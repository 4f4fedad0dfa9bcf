import * as tf from '@tensorflow/tfjs';
import type { Kernels } from '../kernels.js';
import { portableKernels } from '../portable/index.js';

export const cpuKernels: Kernels = {
  ...portableKernels,
  // The stock kernel reads the wrong values for every image after the first.
  resizeGradient(dy, x) {
    const images = tf.split(x, x.shape[0]);
    return tf.concat(tf.split(dy, x.shape[0]).map((one, index) => portableKernels.resizeGradient(one, images[index])));
  },
};
