import * as tf from '@tensorflow/tfjs';
import { runFeatures } from '../../targets/portable/run.js';
import { Feature, type Weight } from '../feature.js';
import { takeValues } from '../tensors.js';
import { type Constant, constant } from './constant.js';
import { mapWeights, rewrite, type RewriteRule } from './rewrite.js';

/** Turns what depends on weights alone, such as a fusion's shares, into a weight. */
const foldConstants: RewriteRule = (feature) => {
  const { inputs, shape } = feature;
  if (inputs.length === 0 || inputs.some((input) => input.operation.kind !== 'vector')) return undefined;
  const weight = { shape: shape as readonly number[], read: () => runFeatures([feature], new Map(), false)[0] };
  return new Feature({ kind: 'vector', weight }, [], shape);
};

/** A copy of a graph whose weights are the present values, on the host. */
export async function freeze(outputs: readonly Feature[]): Promise<Feature[]> {
  const folded = rewrite(outputs, foldConstants);
  const reads = new Map<Weight, Promise<Constant>>();
  // Every read starts before the first await, so that all are of one moment.
  rewrite(
    folded,
    mapWeights((weight) => {
      const values = takeValues(tf.tidy(() => tf.clone(weight.read())));
      reads.set(
        weight,
        values.then((data) => constant(weight.shape, data)),
      );
      return weight;
    }),
  );
  const constants = new Map(await Promise.all([...reads].map(async ([weight, read]) => [weight, await read] as const)));
  return rewrite(
    folded,
    mapWeights((weight) => constants.get(weight)!),
  );
}
