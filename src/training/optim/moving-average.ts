import * as tf from '@tensorflow/tfjs';
import { lerp } from '../../graph/tensors.js';
import { Slot } from './slot.js';
import { packWeights, type WeightPack } from './weight-pack.js';

/** An exponential moving average of weights. */
export class MovingAverage {
  readonly slot: Slot;
  private readonly packs: WeightPack[];

  constructor(weights: readonly tf.LayerVariable[]) {
    this.packs = packWeights(weights);
    this.slot = new Slot(
      this.packs,
      this.packs.map((pack) => tf.tidy(() => tf.variable(pack.join(), false))),
    );
  }

  update(share: tf.Tensor): void {
    this.slot.variables.forEach((average, index) =>
      tf.tidy(() => average.assign(lerp(average, this.packs[index].join(), share))),
    );
  }
}
