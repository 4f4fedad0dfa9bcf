import * as tf from '@tensorflow/tfjs';
import type { Scene } from '../../data/augment.js';
import { stackImages } from '../../data/image.js';
import { readHeads } from '../../heads/anchor/decode.js';
import { detectionLoss, type LossTerms } from '../../heads/anchor/detection-loss.js';
import type { LossSettings } from '../../heads/anchor/settings.js';
import type { HeadLevel } from '../../models/detector-info.js';
import { mapValues } from '../../support/collections.js';
import { withDeviceErrors } from '../../targets/webgpu/device.js';
import type { PlannedStep } from '../optim/schedule.js';
import type { StepRates } from '../optim/update-rules.js';
import type { Learner } from './learner.js';

export function forwardScenes(learner: Learner, scenes: readonly Scene[]): tf.Tensor[] {
  const { values, shape } = stackImages(scenes.map(({ image }) => image));
  return tf.tidy(() => learner.forward(tf.tensor(values, shape)));
}

/** Learns from one batch, and returns the loss from before the update. */
export async function trainStep(
  learner: Learner,
  levels: readonly HeadLevel[],
  scenes: readonly Scene[],
  lossSettings: LossSettings,
  { rates, updates }: PlannedStep,
): Promise<LossTerms> {
  const heads = await withDeviceErrors(() => readHeads(forwardScenes(learner, scenes), levels));
  const targets = scenes.map(({ objects }) => objects);
  const { box, obj, cls, total, gradients } = detectionLoss(heads, targets, lossSettings);
  if (!Number.isFinite(total)) throw new Error(`train: the loss became ${total}. Try a lower learningRate.`);

  const learn = (): void => {
    learner.backward(
      heads.map(({ rows, columns, anchors, fields }, level) =>
        tf.tensor(gradients[level], [scenes.length, rows, columns, anchors.length * fields]),
      ),
    );
    if (updates) learner.update(mapValues(rates, (rate) => tf.scalar(rate)) as StepRates<tf.Scalar>);
  };
  await withDeviceErrors(() => tf.tidy(learn));
  return { box, obj, cls };
}
