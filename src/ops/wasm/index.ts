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
    // With both maps padded to one size and flattened, a kernel position is a shift by whole rows, which is cheap.
    const padded = padImages(x, padding);
    const rows = tf.reshape(padded, [-1, channels]);
    const shiftOf = (tap: number): number => Math.floor(tap / width) * padded.shape[2]! + (tap % width);
    const count = rows.shape[0] - shiftOf(height * width - 1);
    const sparse = padImages(spread(dy, x, stride), [
      [0, height - 1],
      [0, width - 1],
    ]);
    const dyRows = tf.slice(tf.reshape(sparse, [-1, dy.shape[3]!]), 0, count);
    const summer = depthwise ? tf.ones([1, count]) : tf.transpose(dyRows);

    const taps = range(height * width).map((tap) =>
      tf.tidy(() => {
        const values = tf.slice(rows, shiftOf(tap), count);
        if (!depthwise) return tf.transpose(tf.matMul(summer, values));
        const products = tf.mul(tf.reshape(values, [count, channels, 1]), tf.reshape(dyRows, [count, channels, depth]));
        return tf.matMul(summer, tf.reshape(products, [count, -1]));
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
