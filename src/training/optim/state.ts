// What training remembers of each weight, such as its momentum, in few variables.
import * as tf from '@tensorflow/tfjs';
import type { Feature } from '../../graph/feature.js';
import { concat, parts, reshaped } from '../../graph/primitives/layout.js';
import { storeOf, variableFeature } from '../../graph/primitives/sources.js';
import { sum } from '../../support/numbers.js';
import { valueCount, type WeightValues } from '../../weights/model-weights.js';

/** Enough values that an op's fixed cost does not show, and few enough to stay in a CPU's cache. */
const PACK_SIZE = 2 ** 17;

/** Several weights as one vector, so that updating hundreds of small ones takes few ops. */
export class WeightPack {
  constructor(readonly weights: readonly tf.LayerVariable[]) {}

  get size(): number {
    return sum(this.weights.map(valueCount));
  }

  /** Joins one feature for each weight, by default the weights themselves. */
  join(featureOf: (weight: tf.LayerVariable) => Feature = variableFeature): Feature {
    const vectors = this.weights.map((weight) => reshaped(featureOf(weight), [valueCount(weight)]));
    return vectors.length === 1 ? vectors[0] : concat.apply(vectors, { axis: 0 });
  }

  split(vector: Feature): Feature[] {
    return parts(vector, this.weights.map(valueCount), 0).map((part, index) =>
      reshaped(part, this.weights[index].shape),
    );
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

/** One kind of state, with a value for each value of some weights. */
export class OptimizerState {
  readonly variables: Feature[] = [];
  private readonly packs: WeightPack[] = [];
  private readonly owned: tf.Variable[] = [];

  /** The weights themselves. */
  static of(weights: readonly tf.LayerVariable[]): OptimizerState {
    const state = new OptimizerState();
    for (const weight of weights) {
      state.packs.push(new WeightPack([weight]));
      state.variables.push(variableFeature(weight));
    }
    return state;
  }

  get weights(): tf.LayerVariable[] {
    return this.packs.flatMap((pack) => pack.weights);
  }

  /** Makes a variable for one more pack. */
  add(pack: WeightPack, start = (): tf.Tensor => tf.zeros([pack.size])): Feature {
    const tensor = tf.tidy(() => tf.variable(start(), false));
    const variable = variableFeature(storeOf(tensor));
    this.packs.push(pack);
    this.owned.push(tensor);
    this.variables.push(variable);
    return variable;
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
      return tf.tensor(packed, this.variables[index].sizes);
    });
  }

  dispose(): void {
    tf.dispose(this.owned.splice(0));
  }
}
