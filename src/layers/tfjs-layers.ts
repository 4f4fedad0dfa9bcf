// All that the library uses of @tensorflow/tfjs-layers 4.22 beyond its public API.
import * as tf from '@tensorflow/tfjs';
import { inDependencyOrder } from '../support/graph.js';

type Layer = tf.layers.Layer;

/** The private parts of a layer that are used here. */
interface Internals {
  _refCount: number;
  _trainableWeights: tf.LayerVariable[];
}

const internals = (layer: Layer): Internals => layer as unknown as Internals;

/** The inputs and outputs of the application of a layer that gave `tensor`. */
export function applicationOf(
  tensor: tf.SymbolicTensor,
): Record<'inputTensors' | 'outputTensors', tf.SymbolicTensor[]> {
  return tensor.sourceLayer.inboundNodes[tensor.nodeIndex];
}

/** Those of its first application. */
export const inputShapesOf = (layer: Layer): tf.Shape[] => layer.inboundNodes[0].inputTensors.map(({ shape }) => shape);

/** The layers that feed its first application. */
export const inputLayersOf = (layer: Layer): Layer[] => layer.inboundNodes[0]?.inboundLayers ?? [];

/** Each application that reads the layer's output, with all the layers that feed it. */
export function readersOf(layer: Layer): { reader: Layer; inputLayers: Layer[] }[] {
  return layer.outboundNodes.map((node) => ({ reader: node.outboundLayer, inputLayers: node.inboundLayers }));
}

// TensorFlow.js's models mishandle layers that are frozen or applied more than once, and a layer cannot make up for it,
// since it is not told which model is calling. So four of their members are wrapped. Each acts on our layers alone.

const ours = new WeakSet<Layer>();
/** The regulariser that each loss came from. */
const lossSources = new WeakMap<tf.Tensor, object>();
/** The outputs of those applications whose model has been disposed. */
const released = new WeakSet<tf.SymbolicTensor>();

/** Our layers in a model, and in those nested models that `enters` accepts. */
function oursIn(model: tf.LayersModel, enters: (nested: tf.LayersModel) => boolean): Layer[] {
  return model.layers.flatMap((layer) => {
    if (layer instanceof tf.LayersModel) return enters(layer) ? oursIn(layer, enters) : [];
    return ours.has(layer) ? [layer] : [];
  });
}

/** A layer's reference count rises with each application, but `dispose` lowers it only once, so a shared layer leaks. */
function releaseEveryApplication(): void {
  const { dispose } = tf.LayersModel.prototype;
  tf.LayersModel.prototype.dispose = function (this: tf.LayersModel) {
    const listed = oursIn(this, () => false).filter((layer) => internals(layer)._refCount > 0);
    if (listed.length > 0 && internals(this)._refCount === 1) {
      for (const layer of listed) internals(layer)._refCount++;
      for (const output of inDependencyOrder(this.outputs)) {
        if (!listed.includes(output.sourceLayer) || released.has(output)) continue;
        released.add(output);
        internals(output.sourceLayer)._refCount--;
      }
    }
    return dispose.call(this);
  };
}

/** A model asks for a layer's losses once for each application. */
function countRegularizersOnce(): void {
  const { calculateLosses } = tf.LayersModel.prototype;
  tf.LayersModel.prototype.calculateLosses = function (this: tf.LayersModel) {
    return tf.tidy(() => [
      ...new Map(calculateLosses.call(this).map((loss) => [lossSources.get(loss) ?? loss, loss])).values(),
    ]);
  };
}

/** A model's `trainable` does not reach into nested models, and thaws layers that were frozen on their own. */
function passTrainableOn(): void {
  const stock = Object.getOwnPropertyDescriptor(Object.getPrototypeOf(tf.LayersModel.prototype), 'trainable')!;
  const wrapped = Object.getOwnPropertyDescriptor(tf.LayersModel.prototype, 'trainable') ?? stock;
  Object.defineProperty(tf.LayersModel.prototype, 'trainable', {
    ...wrapped,
    set(this: tf.LayersModel, trainable: boolean) {
      wrapped.set!.call(this, trainable);
      for (const layer of oursIn(this, (nested) => nested.trainable))
        for (const weight of internals(layer)._trainableWeights) weight.trainable = trainable && layer.trainable;
    },
  });
}

/** A sequential model thaws its layers each time that it is built, which `compile` does. */
function keepFrozenThroughBuild(): void {
  const { build } = tf.Sequential.prototype;
  tf.Sequential.prototype.build = function (this: tf.Sequential, inputShape) {
    const frozen = oursIn(this, () => true)
      .flatMap((layer) => layer.weights)
      .filter(({ trainable }) => !trainable);
    build.call(this, inputShape);
    for (const weight of frozen) weight.trainable = false;
  };
}

let isWrapped = false;

/** Makes models treat `layer` as one of ours. Nothing is wrapped in a program that makes none. */
export function adopt(layer: Layer): void {
  ours.add(layer);
  if (isWrapped) return;
  isWrapped = true;
  releaseEveryApplication();
  countRegularizersOnce();
  passTrainableOn();
  keepFrozenThroughBuild();
}

/** A layer's losses, each marked with its regulariser, so that a model can count it once. */
export function markedLosses(layer: Layer): tf.Scalar[] {
  return layer.losses.map((source) => {
    const loss = source();
    lossSources.set(loss, source);
    return loss;
  });
}
