// Searching for MobileNetV3 (Howard et al., 2019): the large form, without its classifier.
import type { Activation } from '../../graph/primitives/activations.js';
import type { Backbone } from './backbone.js';
import { type BlockRow, invertedResidualStages } from './inverted-residuals.js';

// The paper's table 1.
// prettier-ignore
const BLOCKS: [kernelSize: number, expanded: number, filters: number, excited: boolean, Activation, strides: number][] = [
  [3, 16, 16, false, 'relu', 1],
  [3, 64, 24, false, 'relu', 2],
  [3, 72, 24, false, 'relu', 1],
  [5, 72, 40, true, 'relu', 2],
  [5, 120, 40, true, 'relu', 1],
  [5, 120, 40, true, 'relu', 1],
  [3, 240, 80, false, 'hardSwish', 2],
  [3, 200, 80, false, 'hardSwish', 1],
  [3, 184, 80, false, 'hardSwish', 1],
  [3, 184, 80, false, 'hardSwish', 1],
  [3, 480, 112, true, 'hardSwish', 1],
  [3, 672, 112, true, 'hardSwish', 1],
  [5, 672, 160, true, 'hardSwish', 2],
  [5, 960, 160, true, 'hardSwish', 1],
  [5, 960, 160, true, 'hardSwish', 1],
];

const rows = BLOCKS.map(([kernelSize, expanded, filters, excited, activation, strides]): BlockRow => ({
  strides,
  args: (builder) => ({
    filters: builder.scaled(filters),
    expandedFilters: builder.scaled(expanded),
    squeezeUnits: excited ? builder.scaled(expanded / 4) : 0,
    hardGate: true,
    kernelSize,
    activation,
  }),
}));

export const mobileNetV3Large: Backbone = {
  title: 'MobileNetV3-Large',
  stages: invertedResidualStages({ filters: 16, activation: 'hardSwish' }, rows),
};
