// YOLOv7's backbone (Wang et al., 2022): a stem, then an ELAN at each level, with the LTCB paper's GhostConvs on request.
import type * as tf from '@tensorflow/tfjs';
import { elan, type ELANArgs } from '../../layers/aggregation/elan.js';
import { halvingPool } from '../../layers/sampling/halving-pool.js';
import { transition } from '../../layers/sampling/transition.js';
import type { Builder } from '../builder.js';
import type { Level } from '../pyramid.js';
import type { Backbone, Stage } from './backbone.js';

/** Before scaling. */
export type ElanWidths = readonly [hidden: number, stack: number, out: number];

export interface ElanLayout {
  /** 3×3 convolutions, which end at the stride of the first level. */
  stem: readonly (readonly [filters: number, strides: number])[];
  depth: number;
  branches: number;
  /** 'plain' is a max-pool in the backbone and a convolution in the neck. */
  downsampling: 'transition' | 'plain';
  /** Finest first. */
  widths: Partial<Record<Level, ElanWidths>>;
}

export function addElan(
  builder: Builder,
  name: string,
  x: tf.SymbolicTensor,
  widths: ElanWidths,
  form: Pick<ELANArgs, 'depth' | 'branches' | 'ghostShort' | 'ghostOut'>,
): tf.SymbolicTensor {
  const [hiddenFilters, stackFilters, filters] = widths.map((width) => builder.scaled(width));
  return builder.add(elan, { ...builder.activated(name), hiddenFilters, stackFilters, filters, ...form }, x);
}

export function elanBackbone({ stem, depth, branches, downsampling, widths }: ElanLayout): Backbone {
  const wireStem: Stage = (builder, image) =>
    stem.reduce(
      (x, [filters, strides], index) => builder.conv(`stem${index}`, x, { filters, kernelSize: 3, strides }),
      image,
    );

  function downsample(builder: Builder, name: string, x: tf.SymbolicTensor, inFilters: number): tf.SymbolicTensor {
    if (downsampling === 'plain') return builder.add(halvingPool, { name }, x);
    const ghost = builder.spec.ghostBackboneTransition;
    const branchFilters = builder.scaled(inFilters / 2);
    return builder.add(transition, { ...builder.activated(name), branchFilters, ghost }, x);
  }

  const stages = Object.entries(widths).map(([level, own], index, rows): [string, Stage] => [
    level,
    (builder, input) => {
      const ghost = builder.spec.ghostBackboneElan;
      const x =
        index === 0
          ? wireStem(builder, input)
          : downsample(builder, `${level}_transition`, input, rows[index - 1][1][2]);
      return addElan(builder, `${level}_elan`, x, own, { depth, branches, ghostShort: ghost, ghostOut: ghost });
    },
  ]);
  return { stages: Object.fromEntries(stages) };
}
