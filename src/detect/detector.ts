import type * as tf from '@tensorflow/tfjs';
import { type ImageSize, type ScoredBox, sizeOf } from '../boxes/box.js';
import { asRgb, type RgbImage } from '../data/image.js';
import { applyLetterbox, planLetterbox } from '../data/letterbox.js';
import { describeDetector, imageSizeRule } from '../models/detector-info.js';
import { option, readOptions } from '../support/options.js';
import { BoxFinder, finderRules, type FinderSettings } from './box-finder.js';

export interface Detection extends ScoredBox {
  label: string;
}

interface DetectorSettings extends FinderSettings {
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
  /** Why the model runs op by op and not compiled, if it does. */
  readonly fallbackReason: string | undefined;
  /** Frees the compiled form of the model. */
  dispose(): void;
}

/** Wraps a model with letterboxing, decoding and non-maximum suppression. The model stays the caller's to dispose. */
export async function createDetector(model: tf.LayersModel, options: DetectorOptions = {}): Promise<Detector> {
  const info = describeDetector(model);
  const settings = readOptions<DetectorSettings>('createDetector', options, {
    ...finderRules(info, { scoreThreshold: 0.25, iouThreshold: 0.45, multiLabel: false }),
    imageSize: imageSizeRule(info),
    antialias: option.boolean().default(true),
    minimalRectangle: option.boolean().default(false),
    allowUpscale: option.boolean().default(true),
  });
  const fit = {
    allowUpscale: settings.allowUpscale,
    minimalStride: settings.minimalRectangle ? info.stride : undefined,
  };

  const finder = new BoxFinder(model, info, settings);
  // With minimal rectangles, the shapes are not known until the pictures come.
  if (!settings.minimalRectangle) await finder.prepare(1, sizeOf(settings.imageSize));

  return {
    classes: info.classes,
    get fallbackReason() {
      return finder.fallbackReason;
    },
    dispose: () => finder.dispose(),
    async detect(picture) {
      const source = asRgb(picture);
      const letterbox = planLetterbox(source, sizeOf(settings.imageSize), fit);
      const image = applyLetterbox(source, letterbox, settings.antialias);
      const [found] = await finder.find([{ image, letterbox }]);
      return found.map((detection) => ({ ...detection, label: info.classes[detection.classId] }));
    },
  };
}
