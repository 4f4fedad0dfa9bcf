import type * as tf from '@tensorflow/tfjs';
import { type ImageSize, sizeOf } from '../boxes/box.js';
import { classMatcher } from '../data/class-matching.js';
import { checkSamples, listOfSamples, readSample, type Sample } from '../data/dataset.js';
import type { RgbImage } from '../data/image.js';
import { applyLetterbox, planLetterbox } from '../data/letterbox.js';
import { BoxFinder } from '../detect/box-finder.js';
import type { Frame } from '../detect/frames.js';
import { selectBoxes } from '../detect/scan.js';
import { finderRules, type FinderSettings } from '../detect/settings.js';
import { MetricsAccumulator } from '../metrics/accumulator.js';
import { PROTOCOL_NAMES, type ProtocolName } from '../metrics/protocols.js';
import type { Metrics } from '../metrics/summarize.js';
import { describeDetector, type DetectorInfo, imageSizeRule } from '../models/detector-info.js';
import { readMetadata } from '../models/metadata.js';
import { option, readOptions, show, signalRule } from '../support/options.js';
import { checkWeights } from '../weights/model-weights.js';

interface EvaluateSettings extends FinderSettings {
  /** Default: the size that the model was trained at, or 640 for a new one. */
  imageSize: ImageSize;
  /** Default 'coco'. */
  protocol: ProtocolName;
  /** Default 8. */
  batchSize: number;
  /** Reduces pictures by area averaging. Default true. */
  antialias: boolean;
  /** As in `MetricsAccumulator`. */
  maxDetectionsPerClass: number | undefined;
  /** The names of the samples' class ids. Samples from `loadDataset` know theirs. */
  classes: readonly string[] | undefined;
  /** Ends the work after the current batch, with the signal's reason as the error. */
  signal: AbortSignal | undefined;
}

/**
 * The options of `evaluate`.
 * @interface
 */
export type EvaluateOptions = Partial<EvaluateSettings>;

/** What `evaluate` gives. */
export interface Evaluation extends Metrics {
  /** The most boxes that were kept for a picture. */
  maxDetections: number;
  /** The boxes behind the figures, for `bootstrapMap` and `compareModels`. It is left out of JSON. */
  readonly accumulator: MetricsAccumulator;
}

/** The usual 300, or enough to leave room for wrong boxes beside the right ones. */
function limitFor(samples: readonly Sample[]): number {
  return samples.reduce((limit, { objects }) => Math.max(limit, 3 * objects.length), 300);
}

function readSettings(info: DetectorInfo, options: EvaluateOptions): EvaluateSettings {
  return readOptions<EvaluateSettings>('evaluate', options, {
    ...finderRules(info, { scoreThreshold: 0.001, iouThreshold: 0.6, multiLabel: true }),
    imageSize: imageSizeRule(info),
    protocol: option.oneOf(PROTOCOL_NAMES).default('coco'),
    batchSize: option.integer().default(8),
    antialias: option.boolean().default(true),
    maxDetectionsPerClass: option.integer().optional(),
    classes: option.list(option.string()).optional(),
    signal: signalRule,
  });
}

/** Scores samples that have the model's class ids, with pictures from `read`, which may have resized them already. */
export async function evaluateWith(
  read: (sample: Sample) => Promise<RgbImage>,
  model: tf.LayersModel,
  samples: readonly Sample[],
  options: EvaluateOptions,
): Promise<Evaluation> {
  const info = describeDetector(model);
  const maxDetections = options.maxDetections ?? limitFor(samples);
  const settings = readSettings(info, { ...options, maxDetections });
  const { classes = info.classes, protocol, maxDetectionsPerClass, multiLabel } = settings;
  const accumulator = new MetricsAccumulator({ classes, protocol, maxDetectionsPerClass, multiLabel });
  const batchSize = Math.min(settings.batchSize, samples.length);
  const finder = new BoxFinder(model, info, settings);
  try {
    for (let start = 0; start < samples.length; start += batchSize) {
      const batch = samples.slice(start, start + batchSize);
      // One at a time, so that only one photo is held at full size.
      const frames: Frame[] = [];
      for (const sample of batch) {
        const letterbox = planLetterbox(sample, sizeOf(settings.imageSize));
        frames.push({ letterbox, image: applyLetterbox(await read(sample), letterbox, settings.antialias) });
      }
      const candidates = await finder.find(frames, batchSize, settings);
      const found = candidates.map((one) => selectBoxes(one, info.classes.length, settings));
      batch.forEach(({ width, height, objects }, index) => {
        accumulator.update({ width, height, labels: objects, detections: found[index] });
      });
    }
  } finally {
    finder.dispose();
  }
  return Object.defineProperty({ ...accumulator.compute(), maxDetections }, 'accumulator', {
    value: accumulator,
  }) as Evaluation;
}

/** Scores a detector on labelled samples. */
export async function evaluate(
  model: tf.LayersModel,
  samples: readonly Sample[],
  options: EvaluateOptions = {},
): Promise<Evaluation> {
  const info = describeDetector(model);
  const declared = readSettings(info, options).classes;
  const { names, match } = classMatcher(listOfSamples(samples, 'samples'), declared, readMetadata(model).classes);
  // A model that has no names for its classes can only be held to their number.
  if (names && names.length !== info.classes.length)
    throw new Error(`evaluate: the model has ${info.classes.length} classes, but the samples have ${show(names)}.`);
  const matched = match(samples, 'samples');
  checkSamples(matched, info.classes.length, 'samples');
  if (samples.length === 0) throw new Error('evaluate: there are no samples to score.');
  await checkWeights('evaluate', model);
  return evaluateWith(readSample, model, matched, { ...options, classes: names });
}
