import * as tf from '@tensorflow/tfjs';
import { valueCount } from '../../graph/tensors.js';
import type { WeightValues } from '../../weights/model-weights.js';
import { WeightPack } from './weight-pack.js';

/** One kind of training state, such as a moving average, with a value for each value of some weights. */
export class Slot {
  /** There is one variable for each pack. */
  constructor(
    private readonly packs: readonly WeightPack[],
    readonly variables: readonly tf.Variable[],
  ) {}

  /** The weights themselves. */
  static of(weights: readonly tf.LayerVariable[]): Slot {
    return new Slot(
      weights.map((weight) => new WeightPack([weight])),
      weights.map((weight) => weight.read() as tf.Variable),
    );
  }

  /** Sorts tensors that are laid out like the variables by weight. */
  async unpack(tensors: readonly tf.Tensor[]): Promise<WeightValues> {
    const arrays = await Promise.all(tensors.map((tensor) => tensor.data<'float32'>()));
    return new Map(
      this.packs.flatMap(({ weights }, index) => {
        let end = 0;
        return weights.map((weight) => [weight, arrays[index].subarray(end, (end += valueCount(weight)))] as const);
      }),
    );
  }

  pack(values: WeightValues): tf.Tensor[] {
    return this.packs.map(({ weights, size }, index) => {
      const packed = new Float32Array(size);
      let start = 0;
      for (const array of weights.map((weight) => values.get(weight)!)) {
        packed.set(array, start);
        start += array.length;
      }
      return tf.tensor(packed, this.variables[index].shape);
    });
  }

  get weights(): tf.LayerVariable[] {
    return this.packs.flatMap((pack) => pack.weights);
  }
}
