import type * as tf from '@tensorflow/tfjs';

/** `layer.apply` for wiring a model, without the cast that its four-way return type forces on callers. */
export function connect(layer: tf.layers.Layer, inputs: tf.SymbolicTensor | tf.SymbolicTensor[]): tf.SymbolicTensor {
  return layer.apply(inputs) as tf.SymbolicTensor;
}

/** Makes a layer and connects it. Its factory and its arguments come apart, so that a caller can change either. */
export type AddLayer = <Args>(
  create: (args: Args) => tf.layers.Layer,
  args: NoInfer<Args> & { name: string },
  inputs: tf.SymbolicTensor | tf.SymbolicTensor[],
) => tf.SymbolicTensor;

export const addLayer: AddLayer = (create, args, inputs) => connect(create(args), inputs);

/** TensorFlow.js passes a single shape without its list. */
export function shapeList(shapes: tf.Shape | tf.Shape[]): tf.Shape[] {
  return (Array.isArray(shapes[0]) ? shapes : [shapes]) as tf.Shape[];
}
