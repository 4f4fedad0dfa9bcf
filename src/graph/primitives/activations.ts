import * as tf from '@tensorflow/tfjs';
import { type Feature, type Primitive, primitive, sameShape } from '../feature.js';
import { minus, over, plus, step, times } from './arithmetic.js';
import { recomputed } from './batch-norm.js';

export const ACTIVATIONS = [
  'silu',
  'relu',
  'relu6',
  'leakyRelu',
  'hardSwish',
  'hardSigmoid',
  'sigmoid',
  'tanh',
  'linear',
] as const;
/**
 * An activation's name. 'leakyRelu' has the slope 0.1.
 * @useDeclaredType
 */
export type Activation = (typeof ACTIVATIONS)[number];

export const LEAKY_SLOPE = 0.1;

/** An activation has a kernel, or is made of others. */
interface Curve {
  kernel?(x: tf.Tensor): tf.Tensor;
  expand?(x: Feature): Feature;
  slope(x: Feature): Feature;
}

const between = (x: Feature, low: number, high: number): Feature => step.apply([times(minus(x, low), minus(high, x))]);

const CURVES: Record<Exclude<Activation, 'linear'>, Curve> = {
  silu: {
    expand: (x) => times(x, activated(x, 'sigmoid')),
    slope(x) {
      const gate = activated(x, 'sigmoid');
      return times(gate, plus(1, times(x, minus(1, gate))));
    },
  },
  relu: { kernel: tf.relu, slope: (x) => step.apply([x]) },
  relu6: { kernel: tf.relu6, slope: (x) => between(x, 0, 6) },
  leakyRelu: {
    kernel: (x) => tf.leakyRelu(x, LEAKY_SLOPE),
    slope: (x) => plus(times(step.apply([x]), 1 - LEAKY_SLOPE), LEAKY_SLOPE),
  },
  hardSwish: {
    expand: (x) => times(x, activated(x, 'hardSigmoid')),
    slope: (x) => plus(activated(x, 'hardSigmoid'), times(x, CURVES.hardSigmoid.slope(x))),
  },
  hardSigmoid: { expand: (x) => over(activated(plus(x, 3), 'relu6'), 6), slope: (x) => over(between(x, -3, 3), 6) },
  sigmoid: {
    kernel: tf.sigmoid,
    slope(x) {
      const gate = activated(x, 'sigmoid');
      return times(gate, minus(1, gate));
    },
  },
  tanh: {
    kernel: tf.tanh,
    slope(x) {
      const y = activated(x, 'tanh');
      return minus(1, times(y, y));
    },
  },
};

interface Attributes {
  activation: keyof typeof CURVES;
}

export const activate: Primitive<Attributes> = primitive({
  name: 'activate',
  channels: 'separate',
  shape: sameShape,
  expand: ({ inputs: [x], attributes }) => CURVES[attributes.activation].expand?.(x),
  kernel: ([x], { attributes }) => CURVES[attributes.activation].kernel!(x),
  gradient: (dy, { inputs: [x], attributes }) => [activationGradient.apply([dy, recomputed(x)], attributes)],
});

export const activated = (x: Feature, activation: Activation): Feature =>
  activation === 'linear' ? x : activate.apply([x], { activation });

/** Takes dy and x. It is a primitive so that a target can give it a kernel of one pass. */
export const activationGradient = primitive<Attributes>({
  name: 'activationGradient',
  shape: sameShape,
  expand: ({ inputs: [dy, x], attributes }) => times(dy, CURVES[attributes.activation].slope(x)),
});
