import * as tf from '@tensorflow/tfjs';
import { headsOf } from '../../models/detector-info.js';
import { leafLayers } from '../../models/walk.js';
import type { WeightValues } from '../../weights/model-weights.js';
import type { TrainSettings } from '../config/settings.js';
import { MovingAverage } from '../optim/moving-average.js';
import { Optimizer } from '../optim/optimizer.js';
import { Slot } from '../optim/slot.js';
import type { StepRates } from '../optim/update-rules.js';
import { Tape } from './tape.js';

/** The tensor work of training, in the parts that the loss comes between. */
export interface Learner {
  /** All that it remembers: 'weights', 'average', and the optimiser's own. */
  readonly slots: Record<string, Slot>;
  /** Returns the heads, which stay valid until the next call, and updates the batch norms' statistics. */
  forward(images: tf.Tensor): tf.Tensor[];
  /** Adds to the weights' gradients. */
  backward(headGradients: readonly tf.Tensor[]): void;
  /** Moves the weights and their moving averages. */
  update(rates: StepRates<tf.Tensor>): void;
  read(slot: string): Promise<WeightValues>;
  write(slot: string, values: WeightValues): void;
  dispose(): void;
}

/** Learns op by op, in the model's own variables. */
export class EagerLearner implements Learner {
  readonly slots: Record<string, Slot>;
  private readonly trainable: tf.LayerVariable[];
  private readonly optimizer: Optimizer;
  private readonly average: MovingAverage;
  private tape?: Tape;

  constructor(
    private readonly model: tf.LayersModel,
    { optimizer, weightDecay }: Pick<TrainSettings, 'optimizer' | 'weightDecay'>,
  ) {
    this.trainable = model.trainableWeights;
    if (this.trainable.length === 0) throw new Error('train: every weight of the model is frozen.');
    const outputWeights = headsOf(model).flatMap((head) => head.weights);
    this.optimizer = new Optimizer(this.trainable, optimizer, weightDecay, outputWeights);
    this.average = new MovingAverage(model.weights);
    this.slots = { weights: Slot.of(model.weights), average: this.average.slot, ...this.optimizer.slots };
  }

  forward(images: tf.Tensor): tf.Tensor[] {
    const { model } = this;
    this.tape?.dispose();
    this.tape = new Tape(() => {
      const heads = [model.apply(images, { training: true })].flat() as tf.Tensor[];
      // The detection loss is a sum over the batch, so the regularisers count once for each image too.
      const penalties = [...new Set(leafLayers(model))].flatMap((layer) => layer.calculateLosses());
      return [...heads, ...penalties.map((penalty) => tf.mul(penalty, images.shape[0]))];
    });
    return this.tape.outputs.slice(0, model.outputs.length);
  }

  backward(headGradients: readonly tf.Tensor[]): void {
    const tape = this.tape!;
    tf.tidy(() => {
      const outputGradients = tape.outputs.map((output, index) => headGradients[index] ?? tf.onesLike(output));
      const variables = this.trainable.map((weight) => weight.read());
      const gradients = new Map(
        tape.backward(outputGradients, variables).map((gradient, index) => [this.trainable[index], gradient]),
      );
      this.optimizer.accumulate((weight) => gradients.get(weight) ?? tf.zerosLike(weight.read()));
    });
    tape.dispose();
  }

  update(rates: StepRates<tf.Tensor>): void {
    this.optimizer.update(rates);
    this.average.update(rates.averageShare);
  }

  read(name: string): Promise<WeightValues> {
    return this.slots[name].unpack(this.slots[name].variables);
  }

  write(name: string, values: WeightValues): void {
    const slot = this.slots[name];
    tf.tidy(() => slot.pack(values).forEach((tensor, index) => slot.variables[index].assign(tensor)));
  }

  dispose(): void {
    this.tape?.dispose();
    for (const { variables } of [this.average.slot, ...Object.values(this.optimizer.slots)]) tf.dispose([...variables]);
  }
}
