import * as tf from '@tensorflow/tfjs';
import type { Weight } from '../../graph/feature.js';
import * as ops from '../../graph/ops.js';
import type { RewriteRule } from '../../graph/passes/rewrite.js';
import { convFeature } from '../../graph/shapes.js';
import { product, range } from '../../support/numbers.js';

const FILTERS_PER_PART = 64;
const MIN_KERNEL_VALUES = 2 ** 17;

function filtersFrom(weight: Weight, start: number): Weight {
  const shape = weight.shape.with(-1, FILTERS_PER_PART);
  return { shape, read: () => tf.slice(weight.read(), shape.map(() => 0).with(-1, start), shape) };
}

/**
 * Runs a large convolution as several of 64 filters. On a CPU, oneDNN takes 64 filters at a time but does not repack
 * a variable kernel, so it would stride through memory. Each part's kernel is contiguous.
 */
export const splitLargeKernels: RewriteRule = ({ operation: conv, inputs: [x], channels }) => {
  if (conv.kind !== 'conv' || conv.depthwise || channels === FILTERS_PER_PART || channels % FILTERS_PER_PART !== 0)
    return undefined;
  const { kernel, bias } = conv;
  if (kernel.shape[0] === 1 || product(kernel.shape) < MIN_KERNEL_VALUES) return undefined;
  const starts = range(channels / FILTERS_PER_PART).map((part) => part * FILTERS_PER_PART);
  return ops.concat(
    starts.map((start) =>
      convFeature(x, { ...conv, kernel: filtersFrom(kernel, start), bias: bias && filtersFrom(bias, start) }),
    ),
  );
};
