import type * as tf from '@tensorflow/tfjs';
import { Feature, type StoredWeight, storedWeight } from '../graph/feature.js';
import { activate } from '../graph/ops.js';
import type { Activation } from '../graph/primitives/activations.js';
import { Unsupported } from '../graph/unsupported.js';

/** Restates a stock layer in primitives. Tensors of rank 2 and 3 come and go with leading sides of 1. */
export type Lowering = (layer: StockLayer, inputs: Feature[]) => Feature;

const ACTIVATIONS: Record<string, Activation | undefined> = {
  linear: 'linear',
  relu: 'relu',
  relu6: 'relu6',
  sigmoid: 'sigmoid',
  swish: 'silu',
  tanh: 'tanh',
};

/** What a lowering may read of one application of a layer from `tf.layers`. */
export class StockLayer {
  readonly config: tf.serialization.ConfigDict;

  constructor(
    private readonly layer: tf.layers.Layer,
    readonly inputRank: number,
    readonly output: Feature['shape'],
  ) {
    this.config = layer.getConfig();
    if (this.config.dataFormat === 'channelsFirst') throw new Unsupported('its channels come first');
  }

  weight(name: string): StoredWeight | undefined {
    const variable = this.layer.weights.find(({ originalName }) => originalName.split('/').at(-1) === name);
    return variable && storedWeight(variable.shape as number[], () => variable);
  }

  /** The layer's `axis` option, counted back from the channels. */
  axisFromEnd(): number {
    const axis = this.config.axis as number;
    return axis < 0 ? -axis - 1 : this.inputRank - 1 - axis;
  }

  activate(x: Feature, name = this.config.activation as string): Feature {
    if (name === 'softmax') return new Feature({ kind: 'softmax' }, [x], x.shape);
    if (!ACTIVATIONS[name]) throw new Unsupported(`its activation is ${name}`);
    return activate(x, ACTIVATIONS[name]);
  }
}
