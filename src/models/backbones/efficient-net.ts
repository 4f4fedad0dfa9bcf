// EfficientNet (Tan and Le, 2019): size B0, without its classifier.
import { range } from '../../support/numbers.js';
import type { Backbone } from './backbone.js';
import { type BlockRow, invertedResidualStages } from './inverted-residuals.js';

// The paper's table 1.
// prettier-ignore
const BLOCKS: [kernelSize: number, expansion: number, filters: number, repeats: number, strides: number][] = [
  [3, 1, 16, 1, 1],
  [3, 6, 24, 2, 2],
  [5, 6, 40, 2, 2],
  [3, 6, 80, 3, 2],
  [5, 6, 112, 3, 1],
  [5, 6, 192, 4, 2],
  [3, 6, 320, 1, 1],
];

const rows = BLOCKS.flatMap(([kernelSize, expansion, filters, repeats, strides]) =>
  range(repeats).map((repeat): BlockRow => ({
    strides: repeat === 0 ? strides : 1,
    args: (builder, inFilters) => ({
      filters: builder.scaled(filters),
      expandedFilters: expansion * inFilters,
      squeezeUnits: inFilters / 4,
      hardGate: false,
      kernelSize,
    }),
  })),
);

export const efficientNetB0: Backbone = {
  title: 'EfficientNet-B0',
  stages: invertedResidualStages({ filters: 32, activation: 'silu' }, rows),
};
