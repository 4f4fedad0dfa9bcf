// The form that MobileNetV3 and EfficientNet share: a strided convolution, then a chain of inverted residuals.
import type { ConvUnit } from '../../layers/conv/conv-bn-act.js';
import { invertedResidual, type InvertedResidualArgs } from '../../layers/conv/inverted-residual.js';
import type { Builder } from '../builder.js';
import { LEVELS } from '../pyramid.js';
import type { Backbone, Stage } from './backbone.js';

export interface BlockRow {
  strides: number;
  args(builder: Builder, inFilters: number): InvertedResidualArgs;
}

/** The LTCB paper does not say where it taps these networks, so a level is the last block at its stride. */
export function invertedResidualStages(stem: ConvUnit, rows: readonly BlockRow[]): Backbone['stages'] {
  const chains: Stage[][] = [[(builder, x) => builder.conv('stem0', x, { ...stem, kernelSize: 3, strides: 2 })]];
  rows.forEach(({ strides, args }, index) => {
    if (strides === 2) chains.push([]);
    chains
      .at(-1)!
      .push((builder, x) =>
        builder.add(
          invertedResidual,
          { ...builder.seeded(`block${index + 1}`), ...args(builder, x.shape[3]!), strides },
          x,
        ),
      );
  });
  const stages = chains.map(
    (chain): Stage =>
      (builder, input) =>
        chain.reduce((x, wire) => wire(builder, x), input),
  );
  return Object.fromEntries(stages.map((stage, index) => [LEVELS[index], stage]));
}
