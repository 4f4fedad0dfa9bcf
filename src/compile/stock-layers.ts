// The layers of `tf.layers` that can be compiled, restated in primitives.
import type * as tf from '@tensorflow/tfjs';
import type { Feature } from '../graph/feature.js';
import * as ops from '../graph/ops.js';
import { identityConv } from '../graph/passes/conv-algebra.js';
import { type Activation, LEAKY_SLOPE } from '../graph/primitives/activations.js';
import { times } from '../graph/primitives/arithmetic.js';
import { averagePool } from '../graph/primitives/avg-pool.js';
import { batchNorm } from '../graph/primitives/batch-norm.js';
import { conv } from '../graph/primitives/conv.js';
import { reshaped } from '../graph/primitives/layout.js';
import { softmax } from '../graph/primitives/reductions.js';
import { maxPool, type PoolAttributes } from '../graph/primitives/sampling.js';
import { variableFeature } from '../graph/primitives/sources.js';
import { Unsupported } from '../graph/program.js';
import { NO_PADDING, type Padding, samePadding } from '../graph/windows.js';
import { type Role, weightsWith } from '../models/manifest.js';

const ACTIVATIONS: Record<string, Activation | undefined> = {
  linear: 'linear',
  relu: 'relu',
  relu6: 'relu6',
  sigmoid: 'sigmoid',
  swish: 'silu',
  tanh: 'tanh',
};

/** What a lowering may read of one application of a layer. */
export class StockLayer {
  readonly config: tf.serialization.ConfigDict;

  constructor(
    private readonly layer: tf.layers.Layer,
    readonly inputRank: number,
    readonly output: Feature['shape'],
  ) {
    this.config = layer.getConfig();
    if (this.config.dataFormat === 'channelsFirst') throw new Unsupported('its channels come first');
  }

  /** The weights that the layer has in these roles, in this order. */
  weights(...roles: Role[]): Feature[] {
    return roles.flatMap((wanted) => weightsWith(this.layer, (role) => role === wanted)).map(variableFeature);
  }

  /** The one value of an option that may be given for each axis. */
  square(key: string): number {
    const values = [this.config[key]].flat() as number[];
    if (values.some((value) => value !== values[0])) throw new Unsupported(`its ${key} differ between the axes`);
    return values[0];
  }

  /** The layer's `axis` option, counted back from the channels. */
  axisFromEnd(): number {
    const axis = this.config.axis as number;
    return axis < 0 ? -axis - 1 : this.inputRank - 1 - axis;
  }

  activate(x: Feature, name = this.config.activation as string): Feature {
    if (name === 'softmax') return softmax.apply([x]);
    if (!ACTIVATIONS[name]) throw new Unsupported(`its activation is ${name}`);
    return ops.activate(x, ACTIVATIONS[name]);
  }
}

/** Tensors of rank 2 and 3 come and go with leading sides of 1. */
type Lowering = (layer: StockLayer, inputs: Feature[]) => Feature;

function convolve(layer: StockLayer, x: Feature, weights: Feature[], depthwise: boolean): Feature {
  if (layer.square('dilationRate') > 1) throw new Unsupported('it is dilated');
  const stride = layer.square('strides');
  const padding = layer.config.padding === 'same' ? samePadding(x.shape, weights[0].sizes, stride) : NO_PADDING;
  return conv.apply([x, ...weights], { depthwise, stride, padding });
}

function pointwise(x: Feature, [kernel, ...bias]: Feature[]): Feature {
  const square = reshaped(kernel, [1, 1, ...kernel.shape.slice(-2)]);
  return conv.apply([x, square, ...bias], { depthwise: false, stride: 1, padding: NO_PADDING });
}

const poolWindow = (layer: StockLayer): PoolAttributes => ({
  size: layer.config.poolSize as [number, number],
  stride: layer.square('strides'),
  pad: layer.config.padding as PoolAttributes['pad'],
});

function requireChannelAxis(layer: StockLayer): void {
  if (layer.axisFromEnd() !== 0) throw new Unsupported('its axis is not the last');
}

const reshape: Lowering = ({ output: [, height, width, channels] }, [x]) => ops.reshape(x, height, width, channels);

/** Layers that do nothing in inference, and draw random numbers in training. */
export const RANDOM_LAYERS = ['Dropout', 'SpatialDropout1D', 'GaussianNoise', 'GaussianDropout', 'AlphaDropout'];

/** By class name. */
export const stockLowerings: Record<string, Lowering | undefined> = {
  ...Object.fromEntries(RANDOM_LAYERS.map((name) => [name, reshape])),
  Flatten: reshape,
  Reshape: reshape,
  Add: (_, inputs) => ops.add(...inputs),
  Average: (_, inputs) => times(ops.add(...inputs), 1 / inputs.length),
  Multiply: (_, inputs) => ops.multiply(...inputs),
  Activation: (layer, [x]) => layer.activate(x),
  GlobalAveragePooling2D: (_, [x]) => ops.mean(x, 'height', 'width'),
  GlobalMaxPooling2D: (_, [x]) => ops.max(x, 'height', 'width'),
  AveragePooling2D: (layer, [x]) => averagePool.apply([x], poolWindow(layer)),
  MaxPooling2D: (layer, [x]) => maxPool.apply([x], poolWindow(layer)),
  ZeroPadding2D: ({ config }, [x]) => identityConv(x, config.padding as unknown as Padding),
  Dense: (layer, [x]) => layer.activate(pointwise(x, layer.weights('kernel', 'bias'))),
  Conv2D: (layer, [x]) => layer.activate(convolve(layer, x, layer.weights('kernel', 'bias'), false)),
  DepthwiseConv2D: (layer, [x]) => layer.activate(convolve(layer, x, layer.weights('depthwiseKernel', 'bias'), true)),

  SeparableConv2D(layer, [x]) {
    const spread = convolve(layer, x, layer.weights('depthwiseKernel'), true);
    return layer.activate(pointwise(spread, layer.weights('pointwiseKernel', 'bias')));
  },

  Concatenate(layer, inputs) {
    if (layer.axisFromEnd() === layer.inputRank - 1) throw new Unsupported('it joins along the batch');
    return ops.concat(inputs, (['channels', 'width', 'height'] as const)[layer.axisFromEnd()]);
  },

  BatchNormalization(layer, [x]) {
    requireChannelAxis(layer);
    const weights = layer.weights('scale', 'offset', 'mean', 'variance');
    if (weights.length < 4) throw new Unsupported('it has no scale or no offset');
    const { epsilon, momentum } = layer.config as Record<string, number>;
    return batchNorm.apply([x, ...weights], { epsilon, momentum: 1 - momentum, unbiased: false });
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
    return ops.add(times(ops.activate(x, 'relu'), 1 - slope), times(x, slope));
  },

  UpSampling2D({ config, output: [, height, width] }, [x]) {
    if (config.interpolation === 'bilinear') throw new Unsupported('it is bilinear');
    return ops.resize(x, height, width);
  },
};
