// The layers of `tf.layers` that can be compiled, by class name.
import * as tf from '@tensorflow/tfjs';
import { Feature, type Norm } from '../graph/feature.js';
import * as ops from '../graph/ops.js';
import { LEAKY_SLOPE } from '../graph/primitives/activations.js';
import { vectorFeature } from '../graph/shapes.js';
import { Unsupported } from '../graph/unsupported.js';
import { pointwise, stockConvolutions } from './stock-convolutions.js';
import type { Lowering, StockLayer } from './stock-layer.js';

const scaled = (x: Feature, factor: number): Feature =>
  ops.multiply(x, vectorFeature({ shape: [1], read: () => tf.tensor1d([factor]) }));

function requireChannelAxis(layer: StockLayer): void {
  if (layer.axisFromEnd() !== 0) throw new Unsupported('its axis is not the last');
}

const reshape: Lowering = ({ output: [, height, width, channels] }, [x]) => ops.reshape(x, height, width, channels);

/** Layers that do nothing in inference, and draw random numbers in training. */
export const RANDOM_LAYERS = ['Dropout', 'SpatialDropout1D', 'GaussianNoise', 'GaussianDropout', 'AlphaDropout'];

export const stockLowerings: Record<string, Lowering | undefined> = {
  ...stockConvolutions,
  ...Object.fromEntries(RANDOM_LAYERS.map((name) => [name, reshape])),
  Flatten: reshape,
  Reshape: reshape,
  Add: (_, inputs) => ops.add(...inputs),
  Average: (_, inputs) => scaled(ops.add(...inputs), 1 / inputs.length),
  Multiply: (_, inputs) => ops.multiply(...inputs),
  Activation: (layer, [x]) => layer.activate(x),
  GlobalAveragePooling2D: (_, [x]) => ops.mean(x, 'height', 'width'),
  GlobalMaxPooling2D: (_, [x]) => ops.max(x, 'height', 'width'),
  Dense: (layer, [x]) => layer.activate(pointwise(x, layer.weight('kernel')!, layer.weight('bias'))),

  Concatenate(layer, inputs) {
    if (layer.axisFromEnd() === layer.inputRank - 1) throw new Unsupported('it joins along the batch');
    return ops.concat(inputs, (['channels', 'width', 'height'] as const)[layer.axisFromEnd()]);
  },

  BatchNormalization(layer, [x]) {
    requireChannelAxis(layer);
    const [gamma, beta, mean, variance] = ['gamma', 'beta', 'moving_mean', 'moving_variance'].map((name) =>
      layer.weight(name),
    );
    if (!gamma || !beta) throw new Unsupported('it has no scale or no offset');
    const norm = { gamma, beta, mean, variance, epsilon: layer.config.epsilon } as Norm;
    return new Feature({ kind: 'batchNorm', norm }, [x], x.shape);
  },

  Softmax(layer, [x]) {
    requireChannelAxis(layer);
    return layer.activate(x, 'softmax');
  },

  ReLU({ config: { maxValue } }, [x]) {
    if (maxValue != null && maxValue !== 6) throw new Unsupported(`its maxValue is ${maxValue}`);
    return ops.activate(x, maxValue === 6 ? 'relu6' : 'relu');
  },

  LeakyReLU({ config }, [x]) {
    const slope = config.alpha as number;
    if (slope === LEAKY_SLOPE) return ops.activate(x, 'leakyRelu');
    return ops.add(scaled(ops.activate(x, 'relu'), 1 - slope), scaled(x, slope));
  },

  UpSampling2D({ config, output: [, height, width] }, [x]) {
    if (config.interpolation === 'bilinear') throw new Unsupported('it is bilinear');
    return ops.resize(x, height, width);
  },
};
