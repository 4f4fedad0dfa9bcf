import * as tf from '@tensorflow/tfjs';
import { traceModel } from '../dist/esm/compile/trace.js';
import { inDependencyOrder } from '../dist/esm/support/graph.js';

const { layers } = tf;

function stockLayer({ primitive, attributes, inputs }) {
  switch (primitive.name) {
    case 'conv': {
      const [, { shape }, bias] = inputs;
      // 'same' shifts a strided window by a pixel, but saves the stock network a padding layer.
      const args = { kernelSize: shape[0], strides: attributes.stride, padding: 'same', useBias: Boolean(bias) };
      return attributes.depthwise
        ? layers.depthwiseConv2d(args)
        : layers.conv2d({ ...args, filters: shape[3], kernelInitializer: 'heUniform' });
    }
    case 'batchNorm':
      return layers.batchNormalization({ momentum: 0.97 });
    case 'activate':
      return layers.activation({ activation: attributes.activation.replace('silu', 'swish') });
    case 'maxPool':
      return layers.maxPooling2d({ poolSize: attributes.size, strides: attributes.stride, padding: 'same' });
    case 'resize':
      return layers.upSampling2d({});
    case 'concat':
      return layers.concatenate();
    case 'add':
      return layers.add();
    default:
      throw new Error(`tf.layers has no ${primitive.name}.`);
  }
}

/** The same network in `tf.layers`, less the head's two implicit vectors. */
export function stockTwin(model, inputShape) {
  const { input, outputs } = traceModel(model, inputShape);
  const wires = new Map([[input, tf.input({ batchShape: inputShape })]]);
  for (const feature of inDependencyOrder(outputs)) {
    const maps = feature.inputs.flatMap((source) => wires.get(source) ?? []);
    if (maps.length === 0) continue;
    const withVector = ['add', 'multiply'].includes(feature.primitive.name) && maps.length === 1;
    wires.set(feature, withVector ? maps[0] : stockLayer(feature).apply(maps));
  }
  return tf.model({ inputs: wires.get(input), outputs: outputs.map((output) => wires.get(output)) });
}
