import * as tf from '@tensorflow/tfjs';
import { valueCount } from '../../graph/tensors.js';
import { sum } from '../../support/numbers.js';

/** Enough values that an op's fixed cost does not show, and few enough to stay in a CPU's cache. */
const PACK_SIZE = 2 ** 17;

/** Several weights as one vector, so that updating hundreds of small ones takes few ops. */
export class WeightPack {
  constructor(readonly weights: readonly tf.LayerVariable[]) {}

  get size(): number {
    return sum(this.weights.map(valueCount));
  }

  /** Joins one tensor for each weight, by default the weights themselves. */
  join(tensorOf = (weight: tf.LayerVariable): tf.Tensor => weight.read()): tf.Tensor {
    return tf.concat(
      this.weights.map(tensorOf).map((tensor) => (tensor.rank === 1 ? tensor : tf.reshape(tensor, [-1]))),
    );
  }

  split(vector: tf.Tensor): tf.Tensor[] {
    return tf.split(vector, this.weights.map(valueCount)).map((part, index) => {
      const shape = this.weights[index].shape as number[];
      return shape.length === 1 ? part : tf.reshape(part, shape);
    });
  }
}

/** Packs weights in their given order. */
export function packWeights(weights: readonly tf.LayerVariable[]): WeightPack[] {
  const groups: tf.LayerVariable[][] = [];
  let room = 0;
  for (const weight of weights) {
    if (valueCount(weight) > room) {
      groups.push([]);
      room = PACK_SIZE;
    }
    groups.at(-1)!.push(weight);
    room -= valueCount(weight);
  }
  return groups.map((group) => new WeightPack(group));
}
