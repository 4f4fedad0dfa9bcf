import * as tf from '@tensorflow/tfjs';
import type { Scene } from '../data/augment.js';
import { stackImages } from '../data/image.js';
import { readHeads } from '../detect/decode.js';
import type { HeadLevel } from '../models/detector-info.js';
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
  const outputs = tf.tidy(() => learner.forward(tf.tensor(values, shape)));
  const targets = scenes.map(({ objects }) => objects);
  const { box, obj, cls, total, gradients } = detectionLoss(await readHeads(outputs, levels), targets, lossSettings);
  if (!Number.isFinite(total)) throw new Error(`train: the loss became ${total}. Try a lower learningRate.`);

  tf.tidy(() => {
    const scalars = Object.entries(rates).map(([name, value]) => [name, tf.scalar(value)]);
    const headGradients = gradients.map((gradient, level) => tf.tensor(gradient, outputs[level].shape));
    learner.backward(headGradients, Object.fromEntries(scalars));
  });
  return { box, obj, cls };
}
