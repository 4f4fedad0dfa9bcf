import type * as tf from '@tensorflow/tfjs';
import type { Activation } from '../../graph/primitives/activations.js';
import type { Anchors } from '../../heads/anchor/detection-head.js';
import type { Backbone } from '../backbones/backbone.js';
import type { Builder } from '../builder.js';
import type { FeatureMap, Level, Pyramid } from '../pyramid.js';

/** The spec's switches for GhostConv, which each family places itself. */
export type GhostOption = 'ghostBackboneElan' | 'ghostBackboneTransition' | 'ghostNeckElan' | 'ghostNeckTransition';

/** The numbers in which the families' published training settings differ. The 'paper' recipe reads them. */
export interface Hyperparameters {
  finalRateFactor: number;
  mixup: number;
  scale: readonly number[];
  translate: number;
  /** At 640 × 640 pixels. */
  objGain: number;
  /** For 80 classes. */
  clsGain: number;
}

/**
 * What a spec's `base` names. `createModel` wires its parts in this order: backbone, attention, pooling, neck, and
 * `beforeHead` and a head for each level. The spec can replace the backbone and the neck.
 */
export interface Family<BackboneName extends string = string, OwnLevel extends Level = Level> {
  /** What the tables of studies call it. The default base has none. */
  title?: string;
  /** The levels that get a head, finest first. */
  levels: readonly OwnLevel[];
  activation: Activation;
  /** For each of `levels`. */
  anchors: readonly Anchors[];

  /** What a spec calls the family's own backbone. */
  backboneName: BackboneName;
  backbone: Backbone;
  /** The layer that reads the backbone's coarsest map. `freeze: 'backbone'` holds all that comes before it. */
  firstAfterBackbone: string;
  /** Widens the receptive field of the coarsest level, as spatial pyramid pooling does. */
  pooling(builder: Builder, coarsest: FeatureMap): tf.SymbolicTensor;
  neck(builder: Builder, pyramid: Pyramid): Pyramid;
  /** The width of a BiFPN that replaces the neck. */
  bifpnFilters(builder: Builder): number;
  beforeHead?(builder: Builder, map: FeatureMap): tf.SymbolicTensor;

  /** Each switch that the family has no place for, with the reason as a clause, such as 'whose backbone only pools'. */
  refuses: Partial<Record<GhostOption, string>>;
  hyperparameters: Hyperparameters;
}
