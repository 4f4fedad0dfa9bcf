// MobileNetV3-Large and EfficientNet-B0 without their classifiers. The LTCB paper does not say where it taps them,
// so we take the last block at each of the strides 8, 16 and 32.
import type * as tf from '@tensorflow/tfjs';
import type { Activation } from '../graph/primitives/activations.js';
import { InvertedResidual, type InvertedResidualArgs } from '../layers/conv/inverted-residual.js';
import { connect } from '../layers/wiring.js';
import { range } from '../support/numbers.js';
import type { Blueprint } from './blueprint.js';

type BlockMaker = (inFilters: number) => InvertedResidualArgs;

// Table 1 of Howard et al. (2019).
// prettier-ignore
const MOBILE_NET: [kernelSize: number, expanded: number, filters: number, excited: boolean, Activation, strides: number][] = [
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

// Table 1 of Tan and Le (2019).
// prettier-ignore
const EFFICIENT_NET: [kernelSize: number, expansion: number, filters: number, repeats: number, strides: number][] = [
  [3, 1, 16, 1, 1],
  [3, 6, 24, 2, 2],
  [5, 6, 40, 2, 2],
  [3, 6, 80, 3, 2],
  [5, 6, 112, 3, 1],
  [5, 6, 192, 4, 2],
  [3, 6, 320, 1, 1],
];

function wireBlocks(plan: Blueprint, stem: tf.SymbolicTensor, makers: BlockMaker[]): tf.SymbolicTensor[] {
  const lastByStride = [stem];
  makers.forEach((make, index) => {
    const x = lastByStride.at(-1)!;
    const args = make(x.shape[3]!);
    const y = connect(new InvertedResidual({ ...plan.named(`block${index + 1}`), ...args }), x);
    lastByStride[lastByStride.length - (args.strides === 1 ? 1 : 0)] = y;
  });
  return lastByStride.slice(-3);
}

export function mobileNetV3Large(plan: Blueprint, image: tf.SymbolicTensor): tf.SymbolicTensor[] {
  const stem = plan.conv('stem0', image, { filters: 16, kernelSize: 3, strides: 2, activation: 'hardSwish' });
  const makers = MOBILE_NET.map(([kernelSize, expanded, filters, excited, activation, strides]): BlockMaker => () => ({
    filters: plan.scaled(filters),
    expandedFilters: plan.scaled(expanded),
    squeezeUnits: excited ? plan.scaled(expanded / 4) : 0,
    hardGate: true,
    kernelSize,
    strides,
    activation,
  }));
  return wireBlocks(plan, stem, makers);
}

export function efficientNetB0(plan: Blueprint, image: tf.SymbolicTensor): tf.SymbolicTensor[] {
  const stem = plan.conv('stem0', image, { filters: 32, kernelSize: 3, strides: 2, activation: 'silu' });
  const makers = EFFICIENT_NET.flatMap(([kernelSize, expansion, filters, repeats, strides]) =>
    range(repeats).map((repeat): BlockMaker => (inFilters) => ({
      filters: plan.scaled(filters),
      expandedFilters: expansion * inFilters,
      squeezeUnits: inFilters / 4,
      hardGate: false,
      kernelSize,
      strides: repeat === 0 ? strides : 1,
    })),
  );
  return wireBlocks(plan, stem, makers);
}
