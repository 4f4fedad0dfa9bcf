// A fused checkpoint's batch norms are identities. Training would replace their statistics with a batch's, and so
// rescale every feature. This gives them real statistics first, with a scale and offset that undo those.
import * as tf from '@tensorflow/tfjs';
import { traceModel } from '../compile/trace.js';
import type { Scene } from '../data/augment.js';
import { stackImages } from '../data/image.js';
import { FOLDED_VARIANCE } from '../layers/scope.js';
import type { ConvOperation, Feature } from '../ops/feature.js';
import * as ops from '../ops/primitives.js';
import { runFeatures } from '../ops/run.js';
import { convFeature } from '../ops/shapes.js';
import { inDependencyOrder } from '../support/graph.js';
import type { WeightValues } from '../weights/model-weights.js';

const isFolded = (variance: Float32Array): boolean => variance.every((value) => value === Math.fround(FOLDED_VARIANCE));

export function hasFoldedNorms(values: WeightValues): boolean {
  return [...values].some(([{ originalName }, array]) => originalName.endsWith('moving_variance') && isFolded(array));
}

/** Leaves what the model computes in inference as it is. `values` are its weights. */
export function unfoldNorms(model: tf.LayersModel, values: WeightValues, scenes: readonly Scene[]): void {
  const batch = stackImages(scenes.map(({ image }) => image));
  const { input, outputs } = traceModel(model, batch.shape);
  const folded = inDependencyOrder(outputs).filter(({ operation }) => {
    const norm = operation.kind === 'conv' && operation.norm;
    return norm && norm.gamma.variable().trainable && isFolded(values.get(norm.variance.variable())!);
  });
  const momentsOf = ({ operation, inputs: [x] }: Feature): Feature[] => {
    const raw = convFeature(x, { ...(operation as ConvOperation), norm: undefined, activation: 'linear' });
    return [raw, ops.multiply(raw, raw)].map((feature) => ops.mean(feature, 'height', 'width'));
  };

  tf.tidy(() => {
    const moments = runFeatures(
      folded.flatMap(momentsOf),
      new Map([[input, tf.tensor(batch.values, batch.shape)]]),
      false,
    );
    folded.forEach(({ operation }, index) => {
      const { gamma, beta, mean, variance, epsilon } = (operation as ConvOperation).norm!;
      const [first, second] = moments.slice(2 * index, 2 * index + 2).map((moment) => tf.mean(moment, [0, 1, 2]));
      const spread = tf.relu(tf.sub(second, tf.square(first)));
      beta.variable().write(tf.add(beta.read(), tf.mul(gamma.read(), tf.sub(first, mean.read()))));
      gamma.variable().write(tf.mul(gamma.read(), tf.sqrt(tf.add(spread, epsilon))));
      mean.variable().write(first);
      variance.variable().write(spread);
    });
  });
}
