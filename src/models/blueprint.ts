import type * as tf from '@tensorflow/tfjs';
import type { Activation } from '../graph/primitives/activations.js';
import { elan, type ELANArgs } from '../layers/aggregation/elan.js';
import { convBnAct, type ConvUnit } from '../layers/conv/conv-bn-act.js';
import { connect } from '../layers/wiring.js';
import { deriveSeed } from '../support/random.js';
import { type Architecture, architectures, type ElanWidths } from './architectures.js';
import { type FullSpec, LEVELS, type PartFactory } from './spec.js';

export const scaledFilters = (filters: number, width: number): number => 8 * Math.ceil((filters * width) / 8);

/** What the parts of a network share: the spec, its widths, and each layer's name and seed. */
export class Blueprint {
  readonly architecture: Architecture;

  constructor(readonly spec: FullSpec) {
    this.architecture = architectures[spec.base];
  }

  scaled(filters: number): number {
    return scaledFilters(filters, this.spec.width);
  }

  /** The seed follows the name, so two variants with one seed start alike wherever they are alike. */
  named(name: string): { name: string; seed: number } {
    return { name, seed: deriveSeed(this.spec.seed, name) };
  }

  common(name: string): { name: string; seed: number; activation: Activation } {
    return { ...this.named(name), activation: this.spec.activation };
  }

  conv(name: string, x: tf.SymbolicTensor, unit: ConvUnit): tf.SymbolicTensor {
    return connect(convBnAct({ ...this.common(name), ...unit, filters: this.scaled(unit.filters) }), x);
  }

  ownPart<Input>(part: 'backbone' | 'neck', wire: PartFactory<Input>, input: Input): tf.SymbolicTensor[] {
    const maps = wire(input, { width: this.spec.width, seed: deriveSeed(this.spec.seed, part) });
    if (!Array.isArray(maps) || maps.length !== LEVELS.length)
      throw new Error(`createModel: the ${part} must return a list of three maps, at strides 8, 16 and 32.`);
    return maps;
  }

  elan(name: string, x: tf.SymbolicTensor, widths: ElanWidths, form: Partial<ELANArgs>): tf.SymbolicTensor {
    const [hiddenFilters, stackFilters, filters] = widths.map((width) => this.scaled(width));
    const depth = this.architecture.elanDepth;
    return connect(elan({ ...this.common(name), hiddenFilters, stackFilters, filters, depth, ...form }), x);
  }
}
