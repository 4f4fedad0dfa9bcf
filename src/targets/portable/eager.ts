import * as tf from '@tensorflow/tfjs';
import { AvgPoolGrad } from '../corrections.js';
import type { EagerTarget } from '../target.js';

/** The cpu backend runs the portable kernels, which every other target is tested against. */
export const cpu: EagerTarget = {
  rules: [],
  corrections: {
    AvgPoolGrad,
    // It reads the wrong values for every image after the first.
    ResizeNearestNeighborGrad({ dy, images }, attributes, stock) {
      const each = tf.split(images, images.shape[0]);
      return tf.concat(tf.split(dy, each.length).map((one, at) => stock({ dy: one, images: each[at] }, attributes)));
    },
    // It swaps the height and width in its result's shape.
    ResizeBilinearGrad: (inputs, attributes, stock) => tf.reshape(stock(inputs, attributes), inputs.images.shape),
  },
};
