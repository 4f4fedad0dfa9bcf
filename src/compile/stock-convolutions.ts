// The stock layers that slide a window, as primitives.
import * as tf from '@tensorflow/tfjs';
import { Feature, type Padding, type Weight } from '../graph/feature.js';
import { convFeature, convOutputShape, samePadding } from '../graph/shapes.js';
import { Unsupported } from '../graph/unsupported.js';
import type { Lowering, StockLayer } from './stock-layer.js';

const NO_PADDING: Padding = [
  [0, 0],
  [0, 0],
];

/** The one value of an option that may be given for each axis. */
function square(layer: StockLayer, key: string): number {
  const values = [layer.config[key]].flat() as number[];
  if (values.some((value) => value !== values[0])) throw new Unsupported(`its ${key} differ between the axes`);
  return values[0];
}

function convolve(layer: StockLayer, x: Feature, kernel: Weight, depthwise: boolean, bias?: Weight): Feature {
  if (square(layer, 'dilationRate') > 1) throw new Unsupported('it is dilated');
  const stride = square(layer, 'strides');
  const padding = layer.config.padding === 'same' ? samePadding(x.shape, kernel.shape, stride) : NO_PADDING;
  return convFeature(x, { kernel, bias, depthwise, stride, padding, activation: 'linear' });
}

export function pointwise(x: Feature, kernel: Weight, bias?: Weight): Feature {
  const shape = [1, 1, ...kernel.shape.slice(-2)];
  const reshaped = { shape, read: () => tf.reshape(kernel.read(), shape) };
  return convFeature(x, {
    kernel: reshaped,
    bias,
    depthwise: false,
    stride: 1,
    padding: NO_PADDING,
    activation: 'linear',
  });
}

/** The mean of each window, as a depthwise convolution. */
function windowMean(x: Feature, size: readonly number[], stride: number, padding: Padding): Feature {
  const shape = [...size, x.channels, 1];
  const kernel = { shape, read: () => tf.fill(shape, 1 / (size[0] * size[1])) };
  return convFeature(x, { kernel, depthwise: true, stride, padding, activation: 'linear' });
}

export const stockConvolutions: Record<string, Lowering> = {
  Conv2D: (layer, [x]) => layer.activate(convolve(layer, x, layer.weight('kernel')!, false, layer.weight('bias'))),

  DepthwiseConv2D: (layer, [x]) =>
    layer.activate(convolve(layer, x, layer.weight('depthwise_kernel')!, true, layer.weight('bias'))),

  SeparableConv2D(layer, [x]) {
    const spread = convolve(layer, x, layer.weight('depthwise_kernel')!, true);
    return layer.activate(pointwise(spread, layer.weight('pointwise_kernel')!, layer.weight('bias')));
  },

  ZeroPadding2D: (layer, [x]) => windowMean(x, [1, 1], 1, layer.config.padding as unknown as Padding),

  AveragePooling2D(layer, [x]) {
    const size = layer.config.poolSize as number[];
    const stride = square(layer, 'strides');
    const pads = layer.config.padding === 'same' && samePadding(x.shape, size, stride).flat().some(Boolean);
    if (pads) throw new Unsupported('its windows reach past the edge');
    return windowMean(x, size, stride, NO_PADDING);
  },

  MaxPooling2D(layer, [x]) {
    const [size, stride] = [square(layer, 'poolSize'), square(layer, 'strides')];
    const pad = layer.config.padding as 'same' | 'valid';
    const padding = pad === 'same' ? samePadding(x.shape, [size, size], stride) : NO_PADDING;
    const shape = convOutputShape(x.shape, [size, size, x.channels, 1], { depthwise: true, stride, padding });
    return new Feature({ kind: 'maxPool', size, stride, pad }, [x], shape);
  },
};
