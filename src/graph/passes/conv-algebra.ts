// Ways to absorb a neighbouring linear step into a convolution's kernel and bias.
import type { ConvOperation, Norm, Weight } from '../feature.js';
import { centredPadding, convOutChannels } from '../shapes.js';
import { computed, constant, valuesOf } from './constant.js';

/** A value for each channel. */
export type PerChannel = (channel: number) => number;

export const perChannel = (weight: Weight): PerChannel => {
  const values = valuesOf(weight);
  return (channel) => values[channel % values.length];
};

const biasOf = ({ bias }: ConvOperation): PerChannel => (bias ? perChannel(bias) : () => 0);

/** Multiplies a kernel's values by factors that repeat along it, each covering `run` values. */
function scaleKernel(kernel: Weight, factors: Float32Array, run: number): Weight {
  const source = valuesOf(kernel);
  const values = new Float32Array(source.length);
  for (let at = 0; at < values.length;) {
    for (let index = 0; index < factors.length; index++) {
      for (const end = at + run; at < end; at++) values[at] = source[at] * factors[index];
    }
  }
  return constant(kernel.shape, values);
}

export function identityConv(channels: number): ConvOperation {
  const kernel = computed([1, 1, channels, 1], () => 1);
  return { kind: 'conv', kernel, depthwise: true, stride: 1, padding: centredPadding([1, 1]), activation: 'linear' };
}

/** conv(x) * scale + shift */
export function thenAffine(conv: ConvOperation, scale: PerChannel, shift: PerChannel): ConvOperation {
  const channels = [convOutChannels(conv.kernel.shape, conv.depthwise)];
  const bias = biasOf(conv);
  return {
    ...conv,
    kernel: scaleKernel(conv.kernel, computed(channels, scale).values, 1),
    bias: computed(channels, (channel) => bias(channel) * scale(channel) + shift(channel)),
  };
}

export function thenNorm(conv: ConvOperation, norm: Norm): ConvOperation {
  const [gamma, beta, mean, variance] = [norm.gamma, norm.beta, norm.mean, norm.variance].map(perChannel);
  const scale: PerChannel = (channel) => gamma(channel) / Math.sqrt(variance(channel) + norm.epsilon);
  return thenAffine({ ...conv, norm: undefined }, scale, (channel) => beta(channel) - mean(channel) * scale(channel));
}

/** conv(x * scale) */
export function afterScale(conv: ConvOperation, scale: PerChannel): ConvOperation {
  const [, , channels, depth] = conv.kernel.shape;
  return { ...conv, kernel: scaleKernel(conv.kernel, computed([channels], scale).values, depth) };
}

/** conv(x + shift), for an ordinary convolution. It must have no padding, whose zeros would not be shifted. */
export function afterShift(conv: ConvOperation, shift: PerChannel): ConvOperation {
  const [, , channels, filters] = conv.kernel.shape;
  const bias = Float64Array.from(computed([filters], biasOf(conv)).values);
  valuesOf(conv.kernel).forEach(
    (value, at) => (bias[at % filters] += value * shift(Math.floor(at / filters) % channels)),
  );
  return { ...conv, bias: constant([filters], Float32Array.from(bias)) };
}

/** wide(x) + point(x), where `wide` is an ordinary, centred convolution and `point` is 1×1. */
export function plusPointwise(wide: ConvOperation, point: ConvOperation): ConvOperation {
  const [height, width, channels, filters] = wide.kernel.shape;
  const values = valuesOf(wide.kernel).slice();
  const centre = ((height * width) >> 1) * channels * filters;
  const multiplier = point.kernel.shape[3];
  valuesOf(point.kernel).forEach((value, at) => {
    values[centre + (point.depthwise ? Math.floor(at / multiplier) * filters + at : at)] += value;
  });
  const [a, b] = [wide, point].map(biasOf);
  return {
    ...wide,
    kernel: constant(wide.kernel.shape, values),
    bias: computed([filters], (channel) => a(channel) + b(channel)),
  };
}
