import { inDependencyOrder } from '../support/graph.js';
import { product, sum } from '../support/numbers.js';
import type { Feature } from './feature.js';

/** The multiply-accumulates of the convolutions behind `outputs`, for one image of known size. */
export function countMacs(...outputs: Feature[]): number {
  return sum(
    inDependencyOrder(outputs).map(({ operation, height, width }) =>
      operation.kind === 'conv' ? height! * width! * product(operation.kernel.shape) : 0,
    ),
  );
}
