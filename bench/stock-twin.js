import * as tf from '@tensorflow/tfjs';
import { traceModel } from '../dist/esm/compile/trace.js';
import { inDependencyOrder } from '../dist/esm/support/graph.js';

const { layers } = tf;
const activation = (name) =>
  name === 'linear' ? [] : [layers.activation({ activation: name === 'silu' ? 'swish' : name })];

function stockLayers({ operation }) {
  switch (operation.kind) {
    case 'conv': {
      const { kernel, depthwise, stride, bias, norm } = operation;
      // 'same' shifts a strided window by a pixel, but saves the stock network a padding layer.
      const args = { kernelSize: kernel.shape[0], strides: stride, padding: 'same', useBias: Boolean(bias) };
      const conv = depthwise
        ? layers.depthwiseConv2d(args)
        : layers.conv2d({ ...args, filters: kernel.shape[3], kernelInitializer: 'heUniform' });
      return [
        conv,
        ...(norm ? [layers.batchNormalization({ momentum: 0.97 })] : []),
        ...activation(operation.activation),
      ];
    }
    case 'activate':
      return activation(operation.activation);
    case 'maxPool':
      return [layers.maxPooling2d({ poolSize: operation.size, strides: operation.stride, padding: 'same' })];
    case 'resize':
      return [layers.upSampling2d({})];
    case 'concat':
      return [layers.concatenate()];
    case 'add':
      return [layers.add()];
    default:
      throw new Error(`tf.layers has no ${operation.kind}.`);
  }
}

/** The same network in `tf.layers`, less the head's two implicit vectors. */
export function stockTwin(model, inputShape) {
  const { input, outputs } = traceModel(model, inputShape);
  const wires = new Map([[input, tf.input({ batchShape: inputShape })]]);
  for (const feature of inDependencyOrder(outputs)) {
    if (feature.inputs.length === 0) continue;
    const inputs = feature.inputs.map((source) => wires.get(source));
    const withVector = inputs.includes(undefined);
    wires.set(
      feature,
      withVector ? inputs.find(Boolean) : stockLayers(feature).reduce((x, layer) => layer.apply(x), inputs),
    );
  }
  return tf.model({ inputs: wires.get(input), outputs: outputs.map((output) => wires.get(output)) });
}
