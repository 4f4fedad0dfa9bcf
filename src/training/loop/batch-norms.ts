// What training does to batch norms besides learning them.
import type * as tf from '@tensorflow/tfjs';
import type { Scene } from '../../data/augment.js';
import { isBlock } from '../../layers/block.js';
import { NORM_MOMENTUM } from '../../layers/scope.js';
import { leafLayers } from '../../models/walk.js';
import type { WeightValues } from '../../weights/model-weights.js';
import type { TrainStep } from '../step/train-step.js';
import { frozenLayers } from './freeze.js';

interface BatchNorm {
  beta: tf.LayerVariable;
  mean: tf.LayerVariable;
  variance: tf.LayerVariable;
  /** The share of a batch's statistics in the moving ones. */
  momentum: number;
  isOurs: boolean;
  isFrozen: boolean;
}

function batchNormsOf(model: tf.LayersModel): BatchNorm[] {
  const frozen = frozenLayers(model);
  return leafLayers(model).flatMap((layer) => {
    const isOurs = isBlock(layer);
    if (!isOurs && layer.getClassName() !== 'BatchNormalization') return [];
    const momentum = isOurs ? NORM_MOMENTUM : 1 - Number(layer.getConfig().momentum);
    const byName = new Map(layer.weights.map((weight) => [weight.originalName, weight]));
    return layer.weights
      .filter(({ originalName }) => originalName.endsWith('moving_mean'))
      .map((mean) => {
        const sibling = (name: string): tf.LayerVariable =>
          byName.get(mean.originalName.replace(/moving_mean$/, name))!;
        const isFrozen = frozen.has(layer) || (isOurs && !sibling('gamma').trainable);
        return { beta: sibling('beta'), mean, variance: sibling('moving_variance'), momentum, isOurs, isFrozen };
      });
  });
}

/** Whether the model has batch norms, and none has seen a picture or been given an offset. */
export function isUntrained(model: tf.LayersModel, values: WeightValues): boolean {
  const norms = batchNormsOf(model);
  const isZero = (weight?: tf.LayerVariable): boolean => !weight || values.get(weight)!.every((value) => value === 0);
  return norms.length > 0 && norms.every(({ beta, mean }) => isZero(beta) && isZero(mean));
}

/**
 * A deep batch-normalised network with no residual paths starts out chaotic: each activation that is centred on its
 * bend amplifies the gradient's noise (Yang et al., 2019). An offset starts the activations on their straight part.
 */
export function startingOffsets(model: tf.LayersModel, offset: number): WeightValues {
  const betas = batchNormsOf(model)
    .filter(({ isOurs, isFrozen, beta }) => isOurs && !isFrozen && beta.trainable)
    .map(({ beta }) => beta);
  return new Map(betas.map((beta) => [beta, new Float32Array(beta.shape[0]!).fill(offset)]));
}

/**
 * `weights`, with the batch-norm statistics that they really produce on `batches`. Moving statistics describe earlier
 * weights, and in a deep network that error compounds. This overwrites the step's own weights.
 */
export async function calibrate(
  model: tf.LayersModel,
  trainStep: TrainStep,
  weights: WeightValues,
  batches: readonly Scene[][],
): Promise<WeightValues> {
  const statistics = batchNormsOf(model)
    .filter(({ isFrozen, momentum }) => momentum > 0 && !isFrozen)
    .flatMap(({ mean, variance, momentum }) => [mean, variance].map((weight) => ({ weight, momentum })));
  if (statistics.length === 0) return weights;

  const zeros = statistics.map(({ weight }) => [weight, new Float32Array(weight.shape[0]!)] as const);
  trainStep.write('weights', new Map([...weights, ...zeros]));
  for (const scenes of batches) await trainStep.forward(scenes);
  const sums = await trainStep.read('weights');

  // A moving average that starts at zero is a weighted sum, whose weights total this much.
  const means = statistics.map(({ weight, momentum }) => {
    const total = 1 - (1 - momentum) ** batches.length;
    return [weight, sums.get(weight)!.map((value) => value / total)] as const;
  });
  return new Map([...weights, ...means]);
}
