import type * as tf from '@tensorflow/tfjs';
import type { Activation } from '../../graph/primitives/activations.js';
import type { Anchors } from '../../heads/anchor/detection-head.js';
import type { Backbone } from '../backbones/backbone.js';
import type { Builder } from '../builder.js';
import type { FeatureMap, Level, Pyramid } from '../pyramid.js';
import type { FullSpec } from '../spec.js';

export const SIZES = ['n', 's', 'm', 'l', 'x'] as const;

export type Size = (typeof SIZES)[number];

/** The kinds of head that a spec can name, with their titles for the tables of studies. */
export const HEAD_TITLES = { anchor: 'anchor head', decoupled: 'decoupled head', endToEnd: 'end-to-end head' };

/** The numbers in which the families' published training settings differ. The 'paper' recipe reads them. */
export interface Hyperparameters {
  finalRateFactor: number;
  mixup: number;
  mosaicNine: number;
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
export interface Family<BackboneName extends string = string> {
  /** What the tables of studies call it. The default base has none. */
  title?: string;
  /** For a family that comes in sizes: each one's title, its multiples, and its cap on a width before scaling. */
  sizes?: Record<Size, { title: string; depth: number; width: number; maxFilters?: number }>;
  /** What those tables call its Ghost parts. */
  ghostTitles: { block: string; transition: string };
  /** The levels that get a head by default, finest first. */
  levels: readonly Level[];
  activation: Activation;

  /** Its own kind of head. It also takes the others. */
  head: keyof typeof HEAD_TITLES;
  /** Which of `heads` is its anchor head. */
  anchorHead: 'anchor' | 'plainAnchor';
  /** For each of `levels`. */
  anchors: readonly Anchors[];
  /** Where its decoupled head differs from YOLOv8's. */
  bins?: number;
  classBranch?: 'plain' | 'separable';

  /** What a spec calls the family's own backbone. */
  backboneName: BackboneName;
  backbone: Backbone;
  /** The layer that reads the backbone's coarsest map. `freeze: 'backbone'` holds all that comes before it. */
  firstAfterBackbone: string;
  /** Puts attention after the pooling, and not before it. */
  attendsAfterPooling?: boolean;
  /** Widens the receptive field of the coarsest level, as spatial pyramid pooling does. */
  pooling(builder: Builder, coarsest: FeatureMap): tf.SymbolicTensor;
  neck(builder: Builder, pyramid: Pyramid): Pyramid;
  /** The width of a BiFPN that replaces the neck. */
  bifpnFilters(builder: Builder): number;
  beforeHead?(builder: Builder, map: FeatureMap): tf.SymbolicTensor;

  /** What is wrong, if the spec has a switch that the family has no place for. */
  refusal(spec: FullSpec): string | false;
  hyperparameters: Hyperparameters;
}
