import type { Size } from '../../boxes/box.js';
import type { Augmentation } from '../../data/augment.js';
import type { LossDefaults } from '../../heads/anchor/settings.js';
import type { TrainOptions } from './options.js';

/** What a recipe's numbers may depend on. */
export interface Situation {
  epochs: number;
  batchSize: number;
  stepsPerEpoch: number;
  frame: Size;
  classCount: number;
  /** YOLOv7-tiny has official settings of its own. */
  tiny: boolean;
}

export type Recipe = Required<
  Pick<
    TrainOptions,
    | 'optimizer'
    | 'finalRateFactor'
    | 'weightDecay'
    | 'warmupEpochs'
    | 'accumulation'
    | 'emaDecay'
    | 'emaRamp'
    | 'mosaicFreeEpochs'
    | 'anchors'
    | 'startingBeta'
    | 'calibrationBatches'
  >
> & { augment: Augmentation; loss: LossDefaults };

const COLOUR_AND_FLIP = { hue: 0.015, saturation: 0.7, value: 0.4, flip: 0.5 };

/** Objectness is a mean over cells, so its gain grows with their number. */
const areaShare = ({ width, height }: Size): number => (width * height) / 640 ** 2;

export const recipes = {
  /** For a few hundred images and a few thousand steps. docs/results.md has the measurements behind it. */
  default: ({ epochs, frame, classCount }: Situation): Recipe => ({
    optimizer: 'muon',
    finalRateFactor: 0.01,
    weightDecay: 5e-4,
    warmupEpochs: Math.min(3, epochs / 10),
    accumulation: 1,
    emaDecay: 0.9999,
    emaRamp: 'proportional',
    mosaicFreeEpochs: Math.min(10, Math.round(epochs / 6)),
    anchors: 'check',
    startingBeta: 1,
    calibrationBatches: 8,
    augment: { mosaic: 1, mosaicNine: 0, mixup: 0, scale: 0.5, translate: 0.1, ...COLOUR_AND_FLIP },
    loss: { assignment: 'plain', objGain: 2 * areaShare(frame), clsGain: Math.min(0.5, classCount / 40) },
  }),

  /** YOLOv7's, which both papers use. */
  paper({ epochs, batchSize, stepsPerEpoch, frame, classCount, tiny }: Situation): Recipe {
    const accumulation = Math.max(1, Math.round(64 / batchSize));
    return {
      optimizer: 'sgd',
      finalRateFactor: tiny ? 0.01 : 0.1,
      weightDecay: (5e-4 * batchSize * accumulation) / 64,
      warmupEpochs: Math.min(Math.max(3, 1000 / stepsPerEpoch), epochs / 3),
      accumulation,
      emaDecay: 0.9999,
      emaRamp: 'exponential',
      mosaicFreeEpochs: 0,
      anchors: 'check',
      startingBeta: 0,
      calibrationBatches: 0,
      augment: {
        mosaic: 1,
        mosaicNine: 0.2,
        ...(tiny
          ? { mixup: 0.05, scale: [0.5, 1.6], translate: 0.1 }
          : { mixup: 0.15, scale: [0.1, 2], translate: 0.2 }),
        ...COLOUR_AND_FLIP,
      },
      loss: {
        assignment: 'ota',
        objGain: (tiny ? 1 : 0.7) * areaShare(frame),
        clsGain: ((tiny ? 0.5 : 0.3) * classCount) / 80,
      },
    };
  },
};

export type RecipeName = keyof typeof recipes;
