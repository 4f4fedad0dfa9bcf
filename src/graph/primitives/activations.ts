import * as tf from '@tensorflow/tfjs';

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

interface Definition {
  apply(x: tf.Tensor): tf.Tensor;
  slope(x: tf.Tensor): tf.Tensor;
}

export const activations: Record<Exclude<Activation, 'linear'>, Definition> = {
  silu: {
    apply: (x) => tf.mul(x, tf.sigmoid(x)),
    slope: (x) => {
      const gate = tf.sigmoid(x);
      return tf.mul(gate, tf.add(1, tf.mul(x, tf.sub(1, gate))));
    },
  },
  relu: {
    apply: (x) => tf.relu(x),
    slope: (x) => tf.step(x),
  },
  relu6: {
    apply: (x) => tf.relu6(x),
    slope: (x) => tf.step(tf.sub(3, tf.abs(tf.sub(x, 3)))),
  },
  tanh: {
    apply: (x) => tf.tanh(x),
    slope: (x) => tf.sub(1, tf.square(tf.tanh(x))),
  },
  leakyRelu: {
    apply: (x) => tf.leakyRelu(x, LEAKY_SLOPE),
    slope: (x) => tf.step(x, LEAKY_SLOPE),
  },
  hardSwish: {
    apply: (x) => tf.mul(x, tf.div(tf.relu6(tf.add(x, 3)), 6)),
    slope: (x) => tf.div(tf.add(tf.relu6(tf.add(x, 3)), tf.mul(x, tf.step(tf.sub(3, tf.abs(x))))), 6),
  },
  hardSigmoid: {
    apply: (x) => tf.div(tf.relu6(tf.add(x, 3)), 6),
    slope: (x) => tf.div(tf.step(tf.sub(3, tf.abs(x))), 6),
  },
  sigmoid: {
    apply: (x) => tf.sigmoid(x),
    slope: (x) => {
      const gate = tf.sigmoid(x);
      return tf.mul(gate, tf.sub(1, gate));
    },
  },
};
