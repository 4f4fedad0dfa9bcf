import type * as tf from '@tensorflow/tfjs';
import { FOLDED_VARIANCE } from '../layers/scope.js';
import { withoutIdle } from '../models/idle-options.js';
import { isStatistic, weightsWith } from '../models/manifest.js';
import { FORMAT_VERSION, readMetadata, updateMetadata } from '../models/metadata.js';
import { fromFloat16, toFloat16 } from '../support/float16.js';
import { recordFolded } from './folded-norms.js';
import { readValues } from './model-weights.js';
import { assumedSize } from './pytorch/training-size.js';

const FOLDED_AS_STORED = [Math.fround(FOLDED_VARIANCE), fromFloat16(toFloat16(FOLDED_VARIANCE))];

/** Brings a model from format 1, which left three things unsaid, to the present one. */
export async function migrate(model: tf.LayersModel): Promise<void> {
  const { formatVersion, spec, classes, imageSize } = readMetadata(model);
  if (formatVersion === FORMAT_VERSION) return;
  const offsets = weightsWith(model, (role) => role === 'offset');
  const values = await readValues([...offsets, ...weightsWith(model, isStatistic)]);
  const isZero = (weight: tf.LayerVariable): boolean => values.get(weight)!.every((value) => value === 0);

  // Only their values marked folded batch norms.
  recordFolded(
    model,
    ({ mean, variance }) => isZero(mean) && values.get(variance)!.every((value) => FOLDED_AS_STORED.includes(value)),
  );
  // Learned weights without a size came from a PyTorch file, not from `train`.
  const isImported = spec && !imageSize && !offsets.every(isZero);
  updateMetadata(model, {
    formatVersion: FORMAT_VERSION,
    ...(isImported && { imageSize: assumedSize({ ...spec, classes }) }),
    // The spec listed options that had nothing to act on.
    ...(spec && { spec: withoutIdle(spec) }),
  });
}
