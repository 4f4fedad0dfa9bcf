import * as tf from '@tensorflow/tfjs';
import { lerp, Optimizer, type StepRates } from './optimizer.js';
import type { TrainSettings } from './settings.js';
import { Tape } from './tape.js';

export type LearnerSettings = Pick<TrainSettings, 'optimizer' | 'weightDecay'>;

/** The tensor work of a training step, in the two halves that the loss comes between. */
export class Learner {
  private readonly weights: tf.LayerVariable[];
  private readonly trainable: tf.LayerVariable[];
  private readonly optimizer: Optimizer;
  private readonly averages: tf.Variable[];
  private tape?: Tape;

  constructor(
    private readonly model: tf.LayersModel,
    { optimizer, weightDecay }: LearnerSettings,
  ) {
    this.weights = model.weights;
    this.trainable = model.trainableWeights;
    if (this.trainable.length === 0) throw new Error('train: every weight of the model is frozen.');
    this.optimizer = new Optimizer(this.trainable, optimizer, weightDecay);
    this.averages = this.weights.map((weight) => tf.variable(weight.read(), false));
  }

  /** Returns the heads. They stay valid until `backward`. */
  forward(images: tf.Tensor): tf.Tensor[] {
    const { model } = this;
    this.tape = new Tape(() => {
      const heads = [model.apply(images, { training: true })].flat() as tf.Tensor[];
      // The detection loss is a sum over the batch, so the regularisers count once for each image too.
      return [...heads, ...model.calculateLosses().map((penalty) => tf.mul(penalty, images.shape[0]))];
    });
    return this.tape.outputs.slice(0, model.outputs.length);
  }

  /** Updates the weights and their moving averages. */
  backward(headGradients: readonly tf.Tensor[], rates: StepRates<tf.Tensor>): void {
    const tape = this.tape!;
    tf.tidy(() => {
      const outputGradients = tape.outputs.map((output, index) => headGradients[index] ?? tf.onesLike(output));
      const variables = this.trainable.map((weight) => weight.read());
      this.optimizer.apply(tape.backward(outputGradients, variables), rates);
    });
    tape.dispose();
    this.averages.forEach((average, index) => {
      tf.tidy(() => average.assign(lerp(average, this.weights[index].read(), rates.averageShare)));
    });
  }

  /** A copy of the averaged weights, in the order of `model.weights`. */
  averagedWeights(): tf.Tensor[] {
    return this.averages.map((average) => tf.clone(average));
  }

  dispose(): void {
    this.tape?.dispose();
    this.optimizer.dispose();
    tf.dispose(this.averages);
  }
}
