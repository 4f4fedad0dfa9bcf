// Fast normalised fusion, from EfficientDet (Tan et al., 2020).
import { type Feature, showShapes } from '../../graph/feature.js';
import * as ops from '../../graph/ops.js';
import { sharedSize } from '../../graph/primitives/layout.js';
import { option } from '../../support/options.js';
import { Block, type BlockArgs } from '../block.js';
import type { Scope } from '../scope.js';

interface Fusion {
  /** Whether the weighted inputs are summed or joined along the channels. Default 'add'. */
  mode?: 'add' | 'concat';
  /** Added to the sum of the weights. Default 1e-4. */
  epsilon?: number;
  /** Clamps negative weights to 0. Default true. */
  relu?: boolean;
}

/** The options of `weightedFusion`. */
export interface WeightedFusionArgs extends BlockArgs, Fusion {}

export const FUSION_EPSILON = 1e-4;

export function fuse(
  scope: Scope,
  inputs: Feature[],
  { mode, epsilon = FUSION_EPSILON, relu = true }: Fusion,
): Feature {
  // `ops.add` would broadcast, and hide a level that is wired wrongly.
  const problem = (): string => `cannot fuse ${showShapes(inputs)}`;
  for (const axis of mode === 'concat' ? [1, 2] : [1, 2, 3]) sharedSize(inputs, axis, problem);

  const weights = scope.vector('w', inputs.length, () => 1);
  const shares = ops.shares(relu ? ops.activate(weights, 'relu') : weights, epsilon);
  const weighted = inputs.map((input, index) => ops.multiply(input, ops.slice(shares, index, 1)));
  return mode === 'concat' ? ops.concat(weighted) : ops.add(...weighted);
}

/** The class behind {@link weightedFusion}. */
export class WeightedFusion extends Block<WeightedFusionArgs> {
  static readonly className: string = 'DetectionWeightedFusion';
  protected override readonly inputCount = [2, Infinity] as const;

  constructor(args: WeightedFusionArgs = {}) {
    super(args, {
      mode: option.oneOf(['add', 'concat']).default('add'),
      epsilon: option.positive().default(FUSION_EPSILON),
      relu: option.boolean().default(true),
    });
  }

  protected forward(scope: Scope, inputs: Feature[]): Feature {
    return fuse(scope, inputs, this.options);
  }
}

/** Sums or joins two or more inputs, each scaled by a learned share. */
export const weightedFusion = (args?: WeightedFusionArgs): WeightedFusion => new WeightedFusion(args);
