import { inDependencyOrder } from '../support/graph.js';
import { product, sum } from '../support/numbers.js';
import { type Feature } from './feature.js';

/** The multiply-accumulates of the convolutions behind `output`, for one image of known size. */
export function countMacs(output: Feature): number {
  return sum(
    inDependencyOrder([output]).map(({ operation, height, width }) =>
      operation.kind === 'conv' ? height! * width! * product(operation.kernel.shape) : 0,
    ),
  );
}
