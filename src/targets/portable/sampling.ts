// The ops that pick values out of their input.
import * as tf from '@tensorflow/tfjs';
import { currentKernels } from '../current-kernels.js';
import { correctStockKernels } from '../stock/index.js';

/** An op of one input whose gradient is worked out from its input and output. */
function withGradient(
  x: tf.Tensor,
  apply: () => tf.Tensor,
  gradient: (dy: tf.Tensor, x: tf.Tensor, y: tf.Tensor) => tf.Tensor,
): tf.Tensor {
  return tf.customGrad((_, save) => {
    const value = apply();
    (save as tf.GradSaveFunc)([x, value]);
    return { value, gradFunc: (dy, [input, output]) => tf.tidy(() => gradient(dy, input, output)) };
  })(x);
}

export function maxPool(x: tf.Tensor, size: number, stride: number): tf.Tensor {
  return withGradient(
    x,
    () => tf.maxPool(x as tf.Tensor4D, size, stride, 'same'),
    (dy, input, output) => currentKernels().maxPoolGradient(dy, input, output, size, stride),
  );
}

export function resize(x: tf.Tensor, height: number, width: number): tf.Tensor {
  correctStockKernels();
  return tf.image.resizeNearestNeighbor(x as tf.Tensor4D, [height, width]);
}

/** The gradient goes to the first of tied maxima, as in PyTorch. That of `tf.max` is shared between them. */
export function maxAlong(x: tf.Tensor, axis: number): tf.Tensor {
  const size = x.shape[axis];
  return withGradient(
    x,
    () => tf.max(x, axis, true),
    (dy, input, output) => {
      const shape = x.shape.map((_, index) => (index === axis ? size : 1));
      const countdown = tf.reshape(tf.range(size, 0, -1), shape);
      const claims = tf.mul(tf.cast(tf.equal(input, output), 'float32'), countdown);
      return tf.mul(dy, tf.cast(tf.equal(claims, tf.max(claims, axis, true)), 'float32'));
    },
  );
}
