import type * as tf from '@tensorflow/tfjs';
import { ACTIVATIONS } from '../graph/primitives/activations.js';
import { anchorsRule } from '../heads/anchor/detection-head.js';
import { classesRule } from '../support/classes.js';
import { OptionError } from '../support/errors.js';
import { option, type OptionsOf, resolveOptions, type Rule, type SettingsOf } from '../support/options.js';
import { randomSeed } from '../support/random.js';
import { type AttentionFactory, attentions } from './attention.js';
import { backbones } from './backbones/index.js';
import type { GhostOption } from './families/family.js';
import { DEFAULT_BASE, families, type FamilyName } from './families/index.js';
import { checkAllAct } from './idle-options.js';

/** Wires a part of your own, and returns its three maps at strides 8, 16 and 32. */
export type PartFactory<Input> = (input: Input, args: { width: number; seed: number }) => tf.SymbolicTensor[];

type OwnBackboneName = (typeof families)[FamilyName]['backboneName'];

/** What most defaults depend on. */
interface Base {
  base: FamilyName;
}

const namesIn = <Table extends object>(table: Table): (keyof Table)[] => Object.keys(table) as (keyof Table)[];

const backboneRule = (
  own: OwnBackboneName[],
): Rule<OwnBackboneName | keyof typeof backbones | PartFactory<tf.SymbolicTensor>> =>
  option.oneOf([...new Set(own), ...namesIn(backbones)]).or(option.function<PartFactory<tf.SymbolicTensor>>());

export const specOptions = {
  classes: classesRule.help('The names in the order of their ids, or just how many there are.'),
  base: option.oneOf(namesIn(families)).default(DEFAULT_BASE).help('The network that the other options modify.'),
  width: option.positive().default(1).help('Scales every width c to 8 * ceil(c * width / 8).'),
  activation: option
    .oneOf(ACTIVATIONS)
    .defaultFrom("the base's: 'silu', and 'leakyRelu' for tiny", ({ base }: Base) => families[base].activation)
    .help('The activation after each convolution. The two mobile backbones keep their own.'),
  backbone: backboneRule(Object.values(families).map(({ backboneName }) => backboneName))
    .resolvedBy("the base's own, 'elan'", ({ base }: Base) => {
      const { backboneName } = families[base];
      return backboneRule([backboneName]).default(backboneName);
    })
    .help("A backbone's name, or a function that wires one. Attention and the pooling pyramid follow any backbone."),
  neck: option
    .oneOf(['base'])
    .or(option.function<PartFactory<tf.SymbolicTensor[]>>())
    .default('base')
    .help("The base's own neck, as `fusion` and the ghost options change it, or a function that wires one."),
  ghostBackboneElan: option
    .boolean()
    .default(false)
    .help("GhostConv as the shortcut and the output of the backbone's ELANs."),
  ghostBackboneTransition: option
    .boolean()
    .default(false)
    .help("GhostConv on the pooled branch of the backbone's transitions."),
  ghostNeckElan: option
    .oneOf([false, true, 'both'])
    .default(false)
    .help("GhostConv as the output of the neck's ELANs, and with 'both' as their shortcut too."),
  ghostNeckTransition: option
    .boolean()
    .default(false)
    .help("GhostConv on the pooled branch of the neck's transitions."),
  attention: option
    .oneOf(['none', ...namesIn(attentions)])
    .or(option.function<AttentionFactory>())
    .default('none')
    .help("The attention between the backbone and the neck: its name, a layer's class, or a function that makes one."),
  attentionLevels: option
    .list(option.oneOf([...new Set(Object.values(families).flatMap(({ levels }) => levels))]))
    .resolvedBy("the coarsest level, ['p5']", ({ base }: Base) => {
      const { levels } = families[base];
      return option.list(option.oneOf(levels)).default(levels.slice(-1));
    })
    .help('The backbone outputs that pass through attention on their way to the neck.'),
  attentionReduction: option
    .integer()
    .default(4)
    .help("The `reduction` of the attention layers. Both papers' models have 4."),
  fusion: option
    .oneOf(['concat', 'weighted', 'bifpn'])
    .default('concat')
    .help(
      `'weighted' is the papers' "Bi FPN": the base's neck with weighted concatenation. 'bifpn' replaces that neck.`,
    ),
  bifpnRepeats: option.integer().default(3).help("How many pyramids a 'bifpn' neck stacks."),
  anchors: option
    .list(anchorsRule)
    .resolvedBy("the base's", ({ base }: Base) => {
      const { levels, anchors } = families[base];
      return option.list(anchorsRule, levels.length).default(anchors);
    })
    .help('A list of [width, height] in pixels for each level, finest first.'),
  seed: option.integer(0).defaultFrom('random', randomSeed).help('Fixes the starting weights.'),
};

/**
 * A detector, as its named differences from YOLOv7. An option that the others leave nothing to act on is an error.
 * @interface
 */
export type ModelSpec = OptionsOf<typeof specOptions>;

/** A spec without its classes: what tells one variant from another. */
export type Variant = Omit<ModelSpec, 'classes'>;

export type FullSpec = SettingsOf<typeof specOptions>;

export function readSpec(given: ModelSpec): FullSpec {
  const spec = resolveOptions('createModel', given, specOptions, {});
  checkAllAct(given);
  for (const [key, reason] of Object.entries(families[spec.base].refuses)) {
    if (spec[key as GhostOption])
      throw new OptionError(`createModel: ${key} must be false for "${spec.base}", ${reason}.`);
  }
  return spec;
}
