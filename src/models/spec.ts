import type * as tf from '@tensorflow/tfjs';
import { type Activation, ACTIVATIONS } from '../graph/primitives/activations.js';
import { type Anchors, anchorsRule } from '../heads/anchor/detection-head.js';
import { type Classes, classesRule } from '../support/classes.js';
import { option, readOptions } from '../support/options.js';
import { randomSeed } from '../support/random.js';
import { architectures } from './architectures.js';
import { checkAllAct } from './idle-options.js';

export const LEVELS = ['p3', 'p4', 'p5'] as const;
export type Level = (typeof LEVELS)[number];

/** A layer's class, or a function that makes a new layer for one level and passes `name` and `seed` on to it. */
export type AttentionFactory =
  | ((args: { name: string; seed: number }) => tf.layers.Layer)
  | (new (args: { name: string; seed: number }) => tf.layers.Layer);

/** Wires a part of your own, and returns its three maps at strides 8, 16 and 32. */
export type PartFactory<Input> = (input: Input, args: { width: number; seed: number }) => tf.SymbolicTensor[];

/** A detector, as its named differences from YOLOv7. An option that the others leave nothing to act on is an error. */
export interface ModelSpec {
  classes: Classes;
  /** The network that the other options modify. Default 'yolov7'. */
  base?: keyof typeof architectures;
  /** Scales every width c to 8 * ceil(c * width / 8). Default 1. */
  width?: number;
  /** Default 'silu', and 'leakyRelu' for tiny. */
  activation?: Activation;
  /** Default 'elan', the base's own. Attention and the pooling pyramid follow any backbone. */
  backbone?: 'elan' | 'mobileNetV3Large' | 'efficientNetB0' | PartFactory<tf.SymbolicTensor>;
  /** Default 'base': the base's own, as `fusion` and the ghost options change it. */
  neck?: 'base' | PartFactory<tf.SymbolicTensor[]>;
  /** GhostConv as the shortcut and the output of the backbone's ELANs. */
  ghostBackboneElan?: boolean;
  /** GhostConv on the pooled branch of the backbone's transitions. */
  ghostBackboneTransition?: boolean;
  /** GhostConv as the output of the neck's ELANs, and with 'both' as their shortcut too. */
  ghostNeckElan?: boolean | 'both';
  /** GhostConv on the pooled branch of the neck's transitions. */
  ghostNeckTransition?: boolean;
  /** Default 'none'. */
  attention?: 'none' | 'cbam' | 'coordinate' | 'se' | AttentionFactory;
  /** The backbone outputs that pass through attention on their way to the neck. Default ['p5']. */
  attentionLevels?: readonly Level[];
  /** Default 4, as in both papers' models. */
  attentionReduction?: number;
  /** 'weighted' is the papers' "Bi FPN": YOLOv7's neck with weighted concatenation. 'bifpn' replaces that neck. */
  fusion?: 'concat' | 'weighted' | 'bifpn';
  /** How many pyramids a 'bifpn' neck stacks. Default 3. */
  bifpnRepeats?: number;
  /** The anchors of P3, P4 and P5. */
  anchors?: readonly Anchors[];
  /** Fixes the starting weights. */
  seed?: number;
}

/** A spec without its classes: what tells one variant from another. */
export type Variant = Omit<ModelSpec, 'classes'>;

export type FullSpec = Required<ModelSpec>;

export function readSpec(given: ModelSpec): FullSpec {
  const off = option.boolean().default(false);
  const base = architectures[given?.base ?? 'yolov7'];
  const spec = readOptions<FullSpec>('createModel', given, {
    classes: classesRule,
    base: option.oneOf(Object.keys(architectures) as FullSpec['base'][]).default('yolov7'),
    width: option.positive().default(1),
    activation: option.oneOf(ACTIVATIONS).default(base?.activation),
    backbone: option
      .oneOf(['elan', 'mobileNetV3Large', 'efficientNetB0'])
      .or(option.function<PartFactory<tf.SymbolicTensor>>())
      .default('elan'),
    neck: option.oneOf(['base']).or(option.function<PartFactory<tf.SymbolicTensor[]>>()).default('base'),
    ghostBackboneElan: off,
    ghostBackboneTransition: off,
    ghostNeckElan: option.oneOf([false, true, 'both']).default(false),
    ghostNeckTransition: off,
    attention: option
      .oneOf(['none', 'cbam', 'coordinate', 'se'])
      .or(option.function<AttentionFactory>())
      .default('none'),
    attentionLevels: option.list(option.oneOf(LEVELS)).default(['p5']),
    attentionReduction: option.integer().default(4),
    fusion: option.oneOf(['concat', 'weighted', 'bifpn']).default('concat'),
    bifpnRepeats: option.integer().default(3),
    anchors: option.list(anchorsRule, LEVELS.length).default(base?.anchors),
    seed: option.integer(0).default(randomSeed()),
  });
  checkAllAct(given);
  if (spec.ghostBackboneTransition && architectures[spec.base].downsampling === 'plain') {
    throw new Error(
      `createModel: ghostBackboneTransition must be false for "${spec.base}", whose backbone only pools.`,
    );
  }
  return spec;
}
