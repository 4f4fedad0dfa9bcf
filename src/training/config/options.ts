import type { ImageSize } from '../../boxes/box.js';
import type { Augmentation } from '../../data/augment.js';
import type { LossSettings } from '../../heads/anchor/settings.js';
import type { ProtocolName } from '../../metrics/protocols.js';
import type { EpochReport, StepReport } from '../loop/reports.js';
import type { OptimizerName } from '../optim/optimizer.js';

/** The options that decide what is learned. A run resumes only with the same ones. */
export interface LearningOptions {
  /** Sets the defaults of the other options. 'paper' is YOLOv7's recipe, which both papers use. */
  recipe?: 'default' | 'paper';
  /** Default 100, and 200 for 'paper'. */
  epochs?: number;
  /** Default: the size that the model was last trained at, or 640 for a new one. */
  imageSize?: ImageSize;
  /** Default 10. */
  batchSize?: number;
  /** How many batches' gradients are summed for each update. */
  accumulation?: number;
  /** 'sgd' uses Nesterov momentum. */
  optimizer?: OptimizerName;
  /** Default 0.00125, and 0.01 for SGD. */
  learningRate?: number;
  /** What the cosine schedule multiplies the rate by in the end. */
  finalRateFactor?: number;
  /** Default 0.9, and 0.937 for SGD. It is also AdamW's first beta. */
  momentum?: number;
  /** Applied to kernels alone. */
  weightDecay?: number;
  warmupEpochs?: number;
  /** The decay that the weights' moving average approaches. 0 turns averaging off. */
  emaDecay?: number;
  /** How it approaches it: by spanning a twentieth of the updates so far, or as 1 - exp(-updates / 2000). */
  emaRamp?: 'proportional' | 'exponential';
  /** The batches from which the averaged weights get new batch-norm statistics, kept unless they score worse. */
  calibrationBatches?: number;
  /** The offset that the batch norms of a model that has never been trained start from. */
  startingBeta?: number;
  /** 'check' refits the anchors if under 98% of the boxes fit one. */
  anchors?: 'keep' | 'check' | 'fit';
  loss?: Partial<LossSettings>;
  augment?: Partial<Augmentation>;
  /** How many of the last epochs have no mosaic. */
  mosaicFreeEpochs?: number;
  /** Layers to leave as they are: names, patterns, or 'backbone'. */
  freeze?: string | RegExp | readonly (string | RegExp)[];
  /** Scores every nth epoch, and the last. Default 1. */
  validateEvery?: number;
  /** The protocol that epochs are scored and chosen by. Default 'coco'. */
  protocol?: ProtocolName;
  /** As in `evaluate`. */
  maxDetections?: number;
  /** Stops once this many epochs have passed since the best. Default: never. */
  patience?: number;
  /** Fixes the order of the samples and their augmentation. */
  seed?: number;
}

/** The options that decide how a run is carried out. */
export interface RunningOptions {
  /** Where to write checkpoints, the best and the last model, the history and plots. Node only. */
  folder?: string;
  /** Continues the run in `folder`, if there is one. Without this, a folder that is in use is refused. */
  resume?: boolean;
  /** The memory for resized pictures. Those that do not fit are read again each time. Default 2048. */
  cacheMegabytes?: number;
  /** Threads that decode and augment. Default: one less than the cores, from 1 to 8. Node only. */
  workers?: number;
  /** Runs each step as one graph where the backend allows. Default true. */
  compile?: boolean;
  /** Shows a progress bar. Default: if the output is a terminal. Node only. */
  progress?: boolean;
  /** Ends the run after the current step, with the signal's reason as the error. */
  signal?: AbortSignal;
  /** It is awaited, and an error from it ends the run. */
  onStep?: (report: StepReport) => unknown;
  /** While it runs, the model holds this epoch's averaged weights. */
  onEpoch?: (report: EpochReport) => unknown;
}

/** The options of `train`. Those that name no default take it from `recipe`. */
export interface TrainOptions extends LearningOptions, RunningOptions {}
