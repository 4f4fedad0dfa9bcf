import type * as tf from '@tensorflow/tfjs';

/** An optimised graph on one target, for one input shape. Its tensors all have rank 4. */
export interface Executable {
  run(input: tf.Tensor): tf.Tensor[];
  dispose(): void;
}
