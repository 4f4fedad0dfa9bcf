// The stock optimisers have no parameter groups, no weight decay and no way to change momentum during warm-up.
import * as tf from '@tensorflow/tfjs';
import { range } from '../support/numbers.js';
import { packWeights, type WeightPack } from './weight-pack.js';

export const OPTIMIZERS = ['adamw', 'sgd'] as const;
export type OptimizerName = (typeof OPTIMIZERS)[number];

/** The numbers that change from step to step. */
export const RATE_NAMES = [
  'rate',
  'biasRate',
  'momentum',
  // Adam's corrections for its moments' start at zero.
  'meanCorrection',
  'squareCorrection',
  // The share of the newest weights in their moving average.
  'averageShare',
] as const;
export type StepRates<T = number> = Record<(typeof RATE_NAMES)[number], T>;

export const ADAM_BETA2 = 0.999;
const ADAM_EPSILON = 1e-8;

export const lerp = (from: tf.Tensor, to: tf.Tensor, share: tf.Tensor | number): tf.Tensor =>
  tf.add(from, tf.mul(tf.sub(to, from), share));

interface Method {
  slotCount: number;
  /** Updates `slots` and returns the direction that the weight moves against. `decay` is 0 for most weights. */
  direction(
    weight: tf.Tensor,
    gradient: tf.Tensor,
    slots: tf.Variable[],
    decay: number,
    rates: StepRates<tf.Tensor>,
  ): tf.Tensor;
}

const withDecay = (direction: tf.Tensor, weight: tf.Tensor, decay: number): tf.Tensor =>
  decay === 0 ? direction : tf.add(direction, tf.mul(weight, decay));

const methods: Record<OptimizerName, Method> = {
  // With Nesterov momentum.
  sgd: {
    slotCount: 1,
    direction(weight, gradient, [velocity], decay, { momentum }) {
      const push = withDecay(gradient, weight, decay);
      velocity.assign(tf.add(tf.mul(velocity, momentum), push));
      return tf.add(push, tf.mul(velocity, momentum));
    },
  },
  adamw: {
    slotCount: 2,
    direction(weight, gradient, [mean, square], decay, { momentum, meanCorrection, squareCorrection }) {
      mean.assign(lerp(gradient, mean, momentum));
      square.assign(lerp(square, tf.square(gradient), 1 - ADAM_BETA2));
      const scale = tf.add(tf.sqrt(tf.mul(square, squareCorrection)), ADAM_EPSILON);
      return withDecay(tf.div(tf.mul(mean, meanCorrection), scale), weight, decay);
    },
  },
};

type Group = 'kernel' | 'bias' | 'other';

/** Kernels decay, biases have a rate of their own, and the rest (scales, fusion weights) have neither. */
function groupOf({ originalName }: tf.LayerVariable): Group {
  if (originalName.endsWith('kernel')) return 'kernel';
  return /(bias|beta)$/.test(originalName) ? 'bias' : 'other';
}

export class Optimizer {
  private readonly method: Method;
  private readonly packs: { pack: WeightPack; group: Group; slots: tf.Variable[] }[];

  constructor(
    weights: readonly tf.LayerVariable[],
    name: OptimizerName,
    private readonly weightDecay: number,
  ) {
    this.method = methods[name];
    this.packs = (['kernel', 'bias', 'other'] as const).flatMap((group) =>
      packWeights(weights.filter((weight) => groupOf(weight) === group)).map((pack) => {
        const slots = range(this.method.slotCount).map(() => tf.tidy(() => tf.variable(tf.zeros([pack.size]), false)));
        return { pack, group, slots };
      }),
    );
  }

  get variables(): tf.Variable[] {
    return this.packs.flatMap(({ slots }) => slots);
  }

  apply(gradientOf: (weight: tf.LayerVariable) => tf.Tensor, rates: StepRates<tf.Tensor>): void {
    for (const { pack, group, slots } of this.packs) {
      tf.tidy(() => {
        const values = pack.join();
        const decay = group === 'kernel' ? this.weightDecay : 0;
        const direction = this.method.direction(values, pack.join(gradientOf), slots, decay, rates);
        const updated = tf.sub(values, tf.mul(direction, group === 'bias' ? rates.biasRate : rates.rate));
        pack.split(updated).forEach((value, index) => pack.weights[index].write(value));
      });
    }
  }
}
