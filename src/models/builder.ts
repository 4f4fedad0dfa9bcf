import type * as tf from '@tensorflow/tfjs';
import type { Activation } from '../graph/primitives/activations.js';
import { convBnAct, type ConvUnit } from '../layers/conv/conv-bn-act.js';
import { type AddLayer, addLayer } from '../layers/wiring.js';
import { deriveSeed } from '../support/random.js';
import type { FullSpec } from './spec.js';

export const scaledFilters = (filters: number, width: number): number => 8 * Math.ceil((filters * width) / 8);

/** What the parts of a network are wired with. It gives each layer its seed and its width, from the spec. */
export class Builder {
  /** The names of the layers that have been added. */
  readonly names = new Set<string>();

  constructor(
    readonly spec: FullSpec,
    private readonly make: AddLayer = addLayer,
  ) {}

  /** Every layer of a built-in part is made and connected here, under the name that `model.summary()` shows. */
  readonly add: AddLayer = (create, args, inputs) => {
    this.names.add(args.name);
    return this.make(create, { ...args, ...this.spec.layerOptions?.[args.name] }, inputs);
  };

  scaled(filters: number): number {
    return scaledFilters(filters, this.spec.width);
  }

  /** The seed is derived from the name, so variants with one seed give equal weights to the layers that they share. */
  seeded(name: string): { name: string; seed: number } {
    return { name, seed: deriveSeed(this.spec.seed, name) };
  }

  /** The arguments of a layer that uses the spec's activation. */
  activated(name: string): { name: string; seed: number; activation: Activation } {
    return { ...this.seeded(name), activation: this.spec.activation };
  }

  /** `unit.filters` is the width before scaling. */
  conv(name: string, x: tf.SymbolicTensor, unit: ConvUnit): tf.SymbolicTensor {
    return this.add(convBnAct, { ...this.activated(name), ...unit, filters: this.scaled(unit.filters) }, x);
  }
}
