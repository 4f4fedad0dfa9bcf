// All that the library uses of @tensorflow/tfjs-core 4.22 beyond its public API.
import * as tf from '@tensorflow/tfjs';

/** Runs a kernel that has no public function. */
export function runKernel(name: string, inputs: tf.NamedTensorMap, attributes: object = {}): tf.Tensor {
  return tf.engine().runKernel(name, inputs, attributes as tf.NamedAttrMap);
}

/** Takes over data that a backend has made. */
export const tensorOf = (info: tf.TensorInfo): tf.Tensor =>
  info instanceof tf.Tensor ? info : tf.engine().makeTensorFromTensorInfo(info);

export const hasStarted = (backend: string): boolean => backend in tf.engine().registry;

/** Whether ops are being recorded for `tf.grads` or `fit`. */
export const isTapeOn = (): boolean => tf.engine().isTapeOn();

export type TapeNode = NonNullable<ReturnType<typeof tf.engine>['state']['activeTape']>[number];

/** Records the ops of `forward` in `nodes`, as `tf.grads` does on a tape of its own. */
export function recordOn<T>(nodes: TapeNode[], forward: () => T): T {
  const { state } = tf.engine();
  const outer = state.activeTape;
  state.activeTape = nodes;
  state.gradientDepth++;
  try {
    return forward();
  } finally {
    state.gradientDepth--;
    state.activeTape = outer;
  }
}
