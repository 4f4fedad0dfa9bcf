import type * as tf from '@tensorflow/tfjs';
import type { Feature } from '../feature.js';
import { lerp, times } from '../primitives/arithmetic.js';
import { batchNorm, perChannelResults, positionCount, trainingBatchNorm } from '../primitives/batch-norm.js';
import { weightOf } from '../primitives/sources.js';
import { on, rewrite } from './rewrite.js';

/**
 * A graph as it runs in training, with the updates of its moving statistics. A batch norm whose gamma does not learn
 * acts as it does in inference: it neither uses nor records the batch's statistics.
 */
export function withBatchStatistics(
  outputs: readonly Feature[],
  learns: (gamma: tf.LayerVariable) => boolean,
): { outputs: Feature[]; updates: Map<Feature, Feature> } {
  const updates = new Map<Feature, Feature>();
  const rule = on(batchNorm, ({ inputs: [x, gamma, beta, ...moving], attributes }) => {
    if (!learns(weightOf(gamma)!)) return undefined;
    const y = trainingBatchNorm.apply([x, gamma, beta], attributes);
    const [mean, variance] = perChannelResults(y, 1, 2);
    const count = positionCount(x);
    [mean, attributes.unbiased ? times(variance, count / Math.max(1, count - 1)) : variance].forEach((value, index) => {
      // A batch norm that is applied twice is updated twice.
      updates.set(moving[index], lerp(updates.get(moving[index]) ?? moving[index], value, attributes.momentum));
    });
    return y;
  });
  return { outputs: rewrite(outputs, [rule]), updates };
}
