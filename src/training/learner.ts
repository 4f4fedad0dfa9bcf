import * as tf from '@tensorflow/tfjs';
import { MovingAverage } from './moving-average.js';
import { Optimizer, type StepRates } from './optimizer.js';
import type { TrainSettings } from './settings.js';
import { Tape } from './tape.js';

/** The tensor work of a training step, in the two halves that the loss comes between. */
export interface Learner {
  /** Returns the heads. They stay valid until `backward`. */
  forward(images: tf.Tensor): tf.Tensor[];
  /** Updates the weights and their moving averages. */
  backward(headGradients: readonly tf.Tensor[], rates: StepRates<tf.Tensor>): void;
  /** A copy of the averaged weights, in the order of `model.weights`. */
  averagedWeights(): tf.Tensor[];
  dispose(): void;
}

/** Learns op by op, in the model's own variables. */
export class EagerLearner implements Learner {
  private readonly weights: tf.LayerVariable[];
  private readonly trainable: tf.LayerVariable[];
  private readonly optimizer: Optimizer;
  private readonly average: MovingAverage;
  private tape?: Tape;

  constructor(
    private readonly model: tf.LayersModel,
    { optimizer, weightDecay }: Pick<TrainSettings, 'optimizer' | 'weightDecay'>,
  ) {
    this.weights = model.weights;
    this.trainable = model.trainableWeights;
    if (this.trainable.length === 0) throw new Error('train: every weight of the model is frozen.');
    this.optimizer = new Optimizer(this.trainable, optimizer, weightDecay);
    this.average = new MovingAverage(this.weights);
  }

  /** Everything that a step reads or changes. */
  get variables(): tf.Variable[] {
    return [
      ...this.weights.map((weight) => weight.read() as tf.Variable),
      ...this.optimizer.variables,
      ...this.average.variables,
    ];
  }

  forward(images: tf.Tensor): tf.Tensor[] {
    const { model } = this;
    this.tape = new Tape(() => {
      const heads = [model.apply(images, { training: true })].flat() as tf.Tensor[];
      // The detection loss is a sum over the batch, so the regularisers count once for each image too.
      const penalties = model.layers.flatMap((layer) => layer.calculateLosses());
      return [...heads, ...penalties.map((penalty) => tf.mul(penalty, images.shape[0]))];
    });
    return this.tape.outputs.slice(0, model.outputs.length);
  }

  backward(headGradients: readonly tf.Tensor[], rates: StepRates<tf.Tensor>): void {
    const tape = this.tape!;
    tf.tidy(() => {
      const outputGradients = tape.outputs.map((output, index) => headGradients[index] ?? tf.onesLike(output));
      const variables = this.trainable.map((weight) => weight.read());
      const gradients = new Map(
        tape.backward(outputGradients, variables).map((gradient, index) => [this.trainable[index], gradient]),
      );
      this.optimizer.apply((weight) => gradients.get(weight) ?? tf.zerosLike(weight.read()), rates);
    });
    tape.dispose();
    this.average.update(rates.averageShare);
  }

  averagedWeights(): tf.Tensor[] {
    return this.average.read();
  }

  dispose(): void {
    this.tape?.dispose();
    tf.dispose([this.optimizer.variables, this.average.variables]);
  }
}
