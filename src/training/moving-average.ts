import * as tf from '@tensorflow/tfjs';
import { lerp } from './optimizer.js';
import { packWeights, type WeightPack } from './weight-pack.js';

/** An exponential moving average of weights. */
export class MovingAverage {
  readonly variables: tf.Variable[];
  private readonly packs: WeightPack[];

  constructor(weights: readonly tf.LayerVariable[]) {
    this.packs = packWeights(weights);
    this.variables = this.packs.map((pack) => tf.tidy(() => tf.variable(pack.join(), false)));
  }

  update(share: tf.Tensor): void {
    this.variables.forEach((average, index) =>
      tf.tidy(() => average.assign(lerp(average, this.packs[index].join(), share))),
    );
  }

  /** One new tensor for each weight. */
  read(): tf.Tensor[] {
    return tf.tidy(() => this.packs.flatMap((pack, index) => pack.split(this.variables[index])));
  }
}
