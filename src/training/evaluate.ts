import type * as tf from '@tensorflow/tfjs';
import { type ImageSize, sizeOf } from '../boxes/box.js';
import type { NmsSettings } from '../boxes/nms.js';
import { checkSamples, type Sample } from '../data/dataset.js';
import type { RgbImage } from '../data/image.js';
import { readSample } from '../data/image-cache.js';
import { applyLetterbox, planLetterbox } from '../data/letterbox.js';
import { findBoxes, type Frame, nmsRules } from '../detect/find-boxes.js';
import { MetricsAccumulator } from '../metrics/accumulator.js';
import { PROTOCOL_NAMES, type ProtocolName } from '../metrics/protocols.js';
import type { Metrics } from '../metrics/summarize.js';
import { describeDetector, imageSizeRule } from '../models/detector-info.js';
import { option, readOptions } from '../support/options.js';

interface EvaluateSettings extends NmsSettings {
  /** Default: the size that the model was trained at, else 640. */
  imageSize: ImageSize;
  /** Default 'coco'. */
  protocol: ProtocolName;
  /** Default 8. */
  batchSize: number;
  /** Reduces pictures by area averaging. Default true. */
  antialias: boolean;
}

export type EvaluateOptions = Partial<EvaluateSettings>;

/** `evaluate`, with pictures from `read`, which may have resized them to fit already. */
export async function evaluateWith(
  read: (sample: Sample) => Promise<RgbImage>,
  model: tf.LayersModel,
  samples: readonly Sample[],
  options: EvaluateOptions,
): Promise<Metrics> {
  const info = describeDetector(model);
  const settings = readOptions<EvaluateSettings>('evaluate', options, {
    ...nmsRules({ scoreThreshold: 0.001, iouThreshold: 0.6, multiLabel: true }),
    imageSize: imageSizeRule(info),
    protocol: option.oneOf(PROTOCOL_NAMES).default('coco'),
    batchSize: option.integer().default(8),
    antialias: option.boolean().default(true),
  });
  checkSamples(samples, info.classes.length, 'samples');
  if (samples.length === 0) throw new Error('evaluate: there are no samples to score.');

  const accumulator = new MetricsAccumulator({ classes: info.classes, protocol: settings.protocol });
  for (let start = 0; start < samples.length; start += settings.batchSize) {
    const batch = samples.slice(start, start + settings.batchSize);
    const frames: Frame[] = [];
    for (const sample of batch) {
      const letterbox = planLetterbox(sample, sizeOf(settings.imageSize));
      frames.push({ letterbox, image: applyLetterbox(await read(sample), letterbox, settings.antialias) });
    }
    const found = await findBoxes(model, info, frames, settings);
    batch.forEach(({ width, height, objects }, index) => {
      accumulator.update({ width, height, labels: objects, detections: found[index] });
    });
  }
  return accumulator.compute();
}

/** Scores a detector on labelled samples. */
export function evaluate(
  model: tf.LayersModel,
  samples: readonly Sample[],
  options: EvaluateOptions = {},
): Promise<Metrics> {
  return evaluateWith(readSample, model, samples, options);
}
