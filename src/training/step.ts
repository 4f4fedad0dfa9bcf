import * as tf from '@tensorflow/tfjs';
import type { Scene } from '../data/augment.js';
import { stackImages } from '../data/image.js';
import { readHeads } from '../detect/decode.js';
import type { HeadLevel } from '../models/detector-info.js';
import { withDeviceErrors } from '../ops/webgpu/device.js';
import type { Learner } from './learner.js';
import { detectionLoss, type LossTerms } from './loss/detection-loss.js';
import type { LossSettings } from './loss/settings.js';
import type { StepRates } from './optimizer.js';

/** Learns from one batch, and returns the loss from before the update. */
export async function trainStep(
  learner: Learner,
  levels: readonly HeadLevel[],
  scenes: readonly Scene[],
  lossSettings: LossSettings,
  rates: StepRates,
): Promise<LossTerms> {
  const { values, shape } = stackImages(scenes.map(({ image }) => image));
  const heads = await withDeviceErrors(() =>
    readHeads(
      tf.tidy(() => learner.forward(tf.tensor(values, shape))),
      levels,
    ),
  );
  const targets = scenes.map(({ objects }) => objects);
  const { box, obj, cls, total, gradients } = detectionLoss(heads, targets, lossSettings);
  if (!Number.isFinite(total)) throw new Error(`train: the loss became ${total}. Try a lower learningRate.`);

  const update = (): void => {
    const scalars = Object.entries(rates).map(([name, value]) => [name, tf.scalar(value)]);
    const headGradients = heads.map(({ rows, columns, anchors, fields }, level) =>
      tf.tensor(gradients[level], [scenes.length, rows, columns, anchors.length * fields]),
    );
    learner.backward(headGradients, Object.fromEntries(scalars));
  };
  await withDeviceErrors(() => tf.tidy(update));
  return { box, obj, cls };
}
