import { type ImageSize, sizeOf } from '../boxes/box.js';
import { type Augmentation, augmentationRules } from '../data/augment.js';
import type { Metrics } from '../metrics/summarize.js';
import { type DetectorInfo, imageSizeRule } from '../models/detector-info.js';
import { option, readOptions } from '../support/options.js';
import { randomSeed } from '../support/random.js';
import type { LossTerms } from './loss/detection-loss.js';
import { lossRules, type LossSettings } from './loss/settings.js';
import { type OptimizerName, OPTIMIZERS } from './optimizer.js';

export interface StepReport {
  /** Both count from 1, and `step` runs on across epochs up to `steps`. */
  epoch: number;
  step: number;
  steps: number;
  loss: LossTerms;
}

export interface EpochReport {
  /** Counts from 1. */
  epoch: number;
  /** The mean over the epoch's steps. */
  loss: LossTerms;
  learningRate: number;
  /** COCO-protocol results of the averaged weights. Absent if there are no validation samples. */
  validation?: Pick<Metrics, 'map50' | 'map50To95' | 'precision' | 'recall' | 'f1'>;
  seconds: number;
}

export interface TrainOptions {
  /** Default 100. */
  epochs?: number;
  /** Default: the size that the model was last trained at, else 640. */
  imageSize?: ImageSize;
  /** Default 10. */
  batchSize?: number;
  /** Default 'adamw'. 'sgd' uses Nesterov momentum. */
  optimizer?: OptimizerName;
  /** Default 0.00125 for AdamW and 0.01 for SGD. */
  learningRate?: number;
  /** What the cosine schedule multiplies the rate by in the end. Default 0.01. */
  finalRateFactor?: number;
  /** Default 0.9 for AdamW (its first beta) and 0.937 for SGD. */
  momentum?: number;
  /** Applied to kernels alone. Default 5e-4. */
  weightDecay?: number;
  /** Default 3, or a quarter of a shorter run. */
  warmupEpochs?: number;
  /** The decay that the weights' moving average approaches. 0 turns averaging off. Default 0.9999. */
  emaDecay?: number;
  loss?: Partial<LossSettings>;
  augment?: Partial<Augmentation>;
  /** How many of the last epochs have no mosaic. Default 10, or a sixth of a shorter run. */
  mosaicFreeEpochs?: number;
  /** The memory for resized pictures. Those that do not fit are read again each time. Default 2048. */
  cacheMegabytes?: number;
  /** Runs each step as one graph where the backend allows. Default true. */
  compile?: boolean;
  /** Fixes the order of the samples and their augmentation. */
  seed?: number;
  onStep?: (report: StepReport) => unknown;
  /** While it runs, the model holds this epoch's averaged weights, so it can be saved. */
  onEpoch?: (report: EpochReport) => unknown;
}

export type TrainSettings = Required<TrainOptions> & { loss: LossSettings; augment: Augmentation };

export function readTrainOptions(options: TrainOptions, info: DetectorInfo): TrainSettings {
  const epochs = options.epochs ?? 100;
  const sgd = options.optimizer === 'sgd';
  const settings = readOptions<Required<TrainOptions>>('train', options, {
    epochs: option.integer().default(epochs),
    imageSize: imageSizeRule(info),
    batchSize: option.integer().default(10),
    optimizer: option.oneOf(OPTIMIZERS).default('adamw'),
    learningRate: option.positive().default(sgd ? 0.01 : 0.00125),
    finalRateFactor: option.between(0, 1).default(0.01),
    momentum: option.between(0, 0.9999).default(sgd ? 0.937 : 0.9),
    weightDecay: option.nonNegative().default(5e-4),
    warmupEpochs: option.nonNegative().default(Math.min(3, epochs / 4)),
    emaDecay: option.between(0, 1).default(0.9999),
    loss: option.object<Partial<LossSettings>>().default({}),
    augment: option.object<Partial<Augmentation>>().default({}),
    mosaicFreeEpochs: option.integer(0).default(Math.min(10, Math.round(epochs / 6))),
    cacheMegabytes: option.nonNegative().default(2048),
    compile: option.boolean().default(true),
    seed: option.integer(0).default(randomSeed()),
    onStep: option.function<(report: StepReport) => unknown>().default(() => {}),
    onEpoch: option.function<(report: EpochReport) => unknown>().default(() => {}),
  });
  return {
    ...settings,
    loss: readOptions('train, in loss', settings.loss, lossRules(info, sizeOf(settings.imageSize))),
    augment: readOptions('train, in augment', settings.augment, augmentationRules),
  };
}
