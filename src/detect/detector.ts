import type * as tf from '@tensorflow/tfjs';
import { type ImageSize, type ScoredBox, sizeOf } from '../boxes/box.js';
import type { NmsSettings } from '../boxes/nms.js';
import { asRgb, type RgbImage } from '../data/image.js';
import { applyLetterbox, planLetterbox } from '../data/letterbox.js';
import { describeDetector, imageSizeRule } from '../models/detector-info.js';
import { option, readOptions } from '../support/options.js';
import { findBoxes, nmsRules } from './find-boxes.js';

export interface Detection extends ScoredBox {
  label: string;
}

interface DetectorSettings extends NmsSettings {
  /** Default: the size that the model was trained at, else 640. */
  imageSize: ImageSize;
  /** Reduces pictures by area averaging, which scores better than plain bilinear sampling. Default true. */
  antialias: boolean;
  /** Pads only to the next multiple of the stride, not to the whole `imageSize`. Default false. */
  minimalRectangle: boolean;
  /** Enlarges pictures that are smaller than `imageSize`. Default true. */
  allowUpscale: boolean;
}

export type DetectorOptions = Partial<DetectorSettings>;

export interface Detector {
  readonly classes: readonly string[];
  /** Gives boxes in the picture's own pixels, by falling score. */
  detect(image: RgbImage): Promise<Detection[]>;
}

/** Wraps a model with letterboxing, decoding and non-maximum suppression. The model stays the caller's to dispose. */
export async function createDetector(model: tf.LayersModel, options: DetectorOptions = {}): Promise<Detector> {
  const info = describeDetector(model);
  const settings = readOptions<DetectorSettings>('createDetector', options, {
    ...nmsRules({ scoreThreshold: 0.25, iouThreshold: 0.45, multiLabel: false }),
    imageSize: imageSizeRule(info),
    antialias: option.boolean().default(true),
    minimalRectangle: option.boolean().default(false),
    allowUpscale: option.boolean().default(true),
  });
  const fit = {
    allowUpscale: settings.allowUpscale,
    minimalStride: settings.minimalRectangle ? info.stride : undefined,
  };

  return {
    classes: info.classes,
    async detect(picture) {
      const source = asRgb(picture);
      const letterbox = planLetterbox(source, sizeOf(settings.imageSize), fit);
      const image = applyLetterbox(source, letterbox, settings.antialias);
      const [found] = await findBoxes(model, info, [{ image, letterbox }], settings);
      return found.map((detection) => ({ ...detection, label: info.classes[detection.classId] }));
    },
  };
}
