// The stock optimisers have no parameter groups, no weight decay and no way to change momentum during warm-up.
import * as tf from '@tensorflow/tfjs';

export const OPTIMIZERS = ['adamw', 'sgd'] as const;
export type OptimizerName = (typeof OPTIMIZERS)[number];

/** The numbers that change from step to step. */
export interface StepRates<T = number> {
  rate: T;
  biasRate: T;
  momentum: T;
  /** Adam's corrections for its moments' start at zero. */
  meanCorrection: T;
  squareCorrection: T;
  /** The share of the newest weights in their moving average. */
  averageShare: T;
}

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

/** Kernels decay, biases have a rate of their own, and the rest (scales, fusion weights) have neither. */
export class Optimizer {
  private readonly method: Method;
  private readonly slots: tf.Variable[][];

  constructor(
    private readonly weights: readonly tf.LayerVariable[],
    name: OptimizerName,
    private readonly weightDecay: number,
  ) {
    this.method = methods[name];
    this.slots = weights.map((weight) =>
      tf.tidy(() =>
        Array.from({ length: this.method.slotCount }, () => tf.variable(tf.zerosLike(weight.read()), false)),
      ),
    );
  }

  apply(gradients: readonly (tf.Tensor | undefined)[], rates: StepRates<tf.Tensor>): void {
    this.weights.forEach((weight, index) => {
      const gradient = gradients[index];
      if (!gradient) return;
      const decay = weight.originalName.endsWith('kernel') ? this.weightDecay : 0;
      const rate = /(bias|beta)$/.test(weight.originalName) ? rates.biasRate : rates.rate;
      tf.tidy(() => {
        const direction = this.method.direction(weight.read(), gradient, this.slots[index], decay, rates);
        weight.write(tf.sub(weight.read(), tf.mul(direction, rate)));
      });
    });
  }

  dispose(): void {
    tf.dispose(this.slots);
  }
}
