// The stock wasm backend lacks three convolution gradients, and gets max-pooling's wrong for negative windows.
// These are made from forward ops, for the centred padding that our layers use.
import * as tf from '@tensorflow/tfjs';
import { range } from '../../support/numbers.js';
import type { Kernels } from '../kernels.js';
import { convolve, padImages } from '../portable/conv.js';
import { portableKernels } from '../portable/index.js';

/** `dy` with stride - 1 zeros after each value, cut to the size of `x`: the gradient of a stride-1 convolution. */
function spread(dy: tf.Tensor, x: tf.Tensor, stride: number): tf.Tensor {
  if (stride === 1) return dy;
  const [batch, height, width, channels] = dy.shape;
  const gaps: [number, number][] = [
    [0, 0],
    [0, stride - 1],
    [0, 0],
    [0, (stride - 1) * channels],
  ];
  const sparse = tf.pad(tf.reshape(dy, [batch * height, 1, width, channels]), gaps);
  const whole = tf.reshape(sparse, [batch, height * stride, width * stride, channels]);
  return tf.slice(whole, [0, 0, 0, 0], [batch, x.shape[1]!, x.shape[2]!, channels]);
}

/** The values of a padded input that one kernel position meets. */
function valuesAtTap(padded: tf.Tensor, row: number, column: number, dy: tf.Tensor, stride: number): tf.Tensor {
  const [height, width] = [1, 2].map((axis) => (dy.shape[axis] - 1) * stride + 1);
  const shifted = tf.slice(padded, [0, row, column, 0], [-1, height, width, -1]);
  if (stride === 1) return shifted;
  // The backend has no 1×1 pooling, and its strided slice is several times slower than this.
  return tf.depthwiseConv2d(shifted as tf.Tensor4D, tf.ones([1, 1, padded.shape[3]!, 1]), stride, 'valid');
}

export const wasmKernels: Kernels = {
  ...portableKernels,

  convInputGradient(dy, x, kernel, geometry) {
    const { depthwise, stride } = geometry;
    // The backend's own kernel for ordinary convolutions is a plain loop, far slower than its forward one.
    const flipped = tf.reverse(kernel, [0, 1]);
    const sparse = spread(dy, x, stride);
    if (!depthwise) return convolve(sparse, tf.transpose(flipped, [0, 1, 3, 2]), { ...geometry, stride: 1 });
    const [height, width, channels, multiplier] = kernel.shape;
    const each = convolve(sparse, tf.reshape(flipped, [height, width, channels * multiplier, 1]), {
      ...geometry,
      stride: 1,
    });
    return multiplier === 1 ? each : tf.sum(tf.reshape(each, [...x.shape, multiplier]), -1);
  },

  convKernelGradient(dy, x, kernel, { depthwise, stride, padding }) {
    const [height, width, channels, depth] = kernel.shape;
    const padded = padImages(x, padding);
    const flatDy = tf.reshape(dy, depthwise ? [-1, channels, depth] : [-1, depth]);
    const taps = range(height * width).map((tap) =>
      tf.tidy(() => {
        const values = valuesAtTap(padded, Math.floor(tap / width), tap % width, dy, stride);
        if (depthwise) return tf.sum(tf.mul(tf.reshape(values, [-1, channels, 1]), flatDy), 0);
        return tf.matMul(tf.transpose(tf.reshape(values, [-1, channels])), flatDy);
      }),
    );
    return tf.reshape(tf.concat(taps), kernel.shape);
  },

  maxPoolGradient(dy, x, _y, size, stride) {
    const [batch, height, width, channels] = x.shape;
    const info = tf.backend_util.computePool2DInfo([batch, height, width, channels], size, stride, 1, 'same');
    // Reading is a copy within the process on this backend.
    const values = x.dataSync();
    const upstream = dy.dataSync();
    const gradient = new Float32Array(x.size);
    for (let out = 0; out < upstream.length; out++) {
      const cell = Math.floor(out / channels);
      const line = Math.floor(cell / info.outWidth);
      const image = Math.floor(line / info.outHeight);
      const top = (line % info.outHeight) * stride - info.padInfo.top;
      const left = (cell % info.outWidth) * stride - info.padInfo.left;
      let winner = -1;
      for (let row = Math.max(0, top); row < Math.min(height, top + size); row++) {
        for (let column = Math.max(0, left); column < Math.min(width, left + size); column++) {
          const at = ((image * height + row) * width + column) * channels + (out % channels);
          if (winner < 0 || values[at] > values[winner]) winner = at;
        }
      }
      gradient[winner] += upstream[out];
    }
    return tf.tensor(gradient, x.shape);
  },
};
