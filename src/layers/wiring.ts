import type * as tf from '@tensorflow/tfjs';

/** `layer.apply` for wiring a model, without the cast that its four-way return type forces on callers. */
export function connect(layer: tf.layers.Layer, inputs: tf.SymbolicTensor | tf.SymbolicTensor[]): tf.SymbolicTensor {
  return layer.apply(inputs) as tf.SymbolicTensor;
}

/** TensorFlow.js passes a single shape without its list. */
export function shapeList(shapes: tf.Shape | tf.Shape[]): tf.Shape[] {
  return (Array.isArray(shapes[0]) ? shapes : [shapes]) as tf.Shape[];
}
