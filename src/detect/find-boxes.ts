import * as tf from '@tensorflow/tfjs';
import { boxArea, type ScoredBox } from '../boxes/box.js';
import { type NmsSettings, nonMaxSuppression } from '../boxes/nms.js';
import { type RgbImage, stackImages } from '../data/image.js';
import { boxInSource, type Letterbox } from '../data/letterbox.js';
import type { DetectorInfo } from '../models/detector-info.js';
import { option, type Rules } from '../support/options.js';
import { decodeHeads, readHeads } from './decode.js';

/** A letterboxed picture, and the way back to its source. */
export interface Frame {
  image: RgbImage;
  letterbox: Letterbox;
}

export function nmsRules(
  defaults: Pick<NmsSettings, 'scoreThreshold' | 'iouThreshold' | 'multiLabel'>,
): Rules<NmsSettings> {
  return {
    scoreThreshold: option.between(0, 1).default(defaults.scoreThreshold),
    iouThreshold: option.between(0, 1).default(defaults.iouThreshold),
    multiLabel: option.boolean().default(defaults.multiLabel),
    maxDetections: option.integer().default(300),
    classAgnostic: option.boolean().default(false),
    classIds: option.list(option.integer(0)).optional(),
  };
}

/** Runs frames of one size through a model, and gives each one's boxes in the pixels of its source. */
export async function findBoxes(
  model: tf.LayersModel,
  { levels, classes }: DetectorInfo,
  frames: readonly Frame[],
  settings: NmsSettings,
): Promise<ScoredBox[][]> {
  const { values, shape } = stackImages(frames.map(({ image }) => image));
  const outputs = tf.tidy(() => [model.apply(tf.tensor(values, shape))].flat() as tf.Tensor[]);
  const heads = await readHeads(outputs, levels).finally(() => tf.dispose(outputs));
  return frames.map(({ letterbox }, index) =>
    nonMaxSuppression(decodeHeads(heads, index, settings.scoreThreshold), classes.length, settings)
      .map((found) => ({ ...found, box: boxInSource(found.box, letterbox) }))
      // A box that lay wholly in the padding has been clipped to nothing.
      .filter(({ box }) => boxArea(box) > 0),
  );
}
