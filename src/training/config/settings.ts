import type * as tf from '@tensorflow/tfjs';
import { sizeOf } from '../../boxes/box.js';
import { type Augmentation, augmentationRules } from '../../data/augment.js';
import { lossRules, type LossSettings } from '../../heads/anchor/settings.js';
import { PROTOCOL_NAMES } from '../../metrics/protocols.js';
import { describeDetector, imageSizeRule } from '../../models/detector-info.js';
import { readMetadata } from '../../models/metadata.js';
import { currentHost } from '../../support/host.js';
import { option, readOptions, readSome, Rule, type Rules, signalRule } from '../../support/options.js';
import { randomSeed } from '../../support/random.js';
import type { EpochReport, StepReport } from '../loop/reports.js';
import { OPTIMIZERS } from '../optim/optimizer.js';
import type { LearningOptions, RunningOptions, TrainOptions } from './options.js';
import { type RecipeName, recipes } from './recipes.js';

type Filled<Options, Unset extends keyof Options> = Required<Omit<Options, Unset>> & { [Key in Unset]: Options[Key] };

export type LearningSettings = Filled<LearningOptions, 'freeze' | 'patience' | 'maxDetections'> & {
  loss: LossSettings;
  augment: Augmentation;
};
export type RunningSettings = Filled<RunningOptions, 'folder' | 'workers' | 'signal'>;
export type TrainSettings = LearningSettings & RunningSettings;

const runningRules = (): Rules<RunningSettings> => ({
  folder: option.string().optional(),
  resume: option.boolean().default(false),
  cacheMegabytes: option.nonNegative().default(2048),
  workers: option.integer(0).optional(),
  compile: option.boolean().default(true),
  progress: option.boolean().default(currentHost()?.isTerminal ?? false),
  signal: signalRule,
  onStep: option.function<(report: StepReport) => unknown>().default(() => {}),
  onEpoch: option.function<(report: EpochReport) => unknown>().default(() => {}),
});

const layerPattern = option.string().or(new Rule<RegExp>('a RegExp', (value) => value instanceof RegExp));

const layerPatterns = new Rule<(string | RegExp)[]>(
  'a list of these',
  (value) => Array.isArray(value) && value.every(layerPattern.accepts),
);

export function readTrainOptions(options: TrainOptions, model: tf.LayersModel, sampleCount: number): TrainSettings {
  const info = describeDetector(model);
  const scaleRules = {
    recipe: option.oneOf(Object.keys(recipes) as RecipeName[]).default('default'),
    epochs: option.integer().default(options.recipe === 'paper' ? 200 : 100),
    imageSize: imageSizeRule(info),
    batchSize: option.integer().default(10),
  };
  const scale = readSome<Pick<LearningSettings, keyof typeof scaleRules>>('train', options, scaleRules);
  const recipe = recipes[scale.recipe]({
    ...scale,
    stepsPerEpoch: Math.ceil(sampleCount / scale.batchSize),
    frame: sizeOf(scale.imageSize),
    classCount: info.classes.length,
    tiny: readMetadata(model).spec?.base === 'tiny',
  });

  const sgd = (options.optimizer ?? recipe.optimizer) === 'sgd';
  const settings = readOptions<Filled<LearningOptions, 'freeze' | 'patience' | 'maxDetections'> & RunningSettings>(
    'train',
    options,
    {
      ...scaleRules,
      accumulation: option.integer().default(recipe.accumulation),
      optimizer: option.oneOf(OPTIMIZERS).default(recipe.optimizer),
      learningRate: option.positive().default(sgd ? 0.01 : 0.00125),
      finalRateFactor: option.between(0, 1).default(recipe.finalRateFactor),
      momentum: option.between(0, 0.9999).default(sgd ? 0.937 : 0.9),
      weightDecay: option.nonNegative().default(recipe.weightDecay),
      warmupEpochs: option.nonNegative().default(recipe.warmupEpochs),
      emaDecay: option.between(0, 1).default(recipe.emaDecay),
      emaRamp: option.oneOf(['proportional', 'exponential']).default(recipe.emaRamp),
      calibrationBatches: option.integer(0).default(recipe.calibrationBatches),
      startingBeta: option.nonNegative().default(recipe.startingBeta),
      anchors: option.oneOf(['keep', 'check', 'fit']).default(recipe.anchors),
      loss: option.object<Partial<LossSettings>>().default({}),
      augment: option.object<Partial<Augmentation>>().default({}),
      mosaicFreeEpochs: option.integer(0).default(recipe.mosaicFreeEpochs),
      freeze: layerPattern.or(layerPatterns).optional(),
      validateEvery: option.integer().default(1),
      protocol: option.oneOf(PROTOCOL_NAMES).default('coco'),
      maxDetections: option.integer().optional(),
      patience: option.integer().optional(),
      seed: option.integer(0).default(randomSeed()),
      ...runningRules(),
    },
  );
  if (settings.resume && settings.folder === undefined) throw new Error('train: resume needs a folder.');
  return {
    ...settings,
    loss: readOptions('train, in loss', settings.loss, lossRules(info, recipe.loss)),
    augment: readOptions('train, in augment', settings.augment, augmentationRules(recipe.augment)),
  };
}

export function learningSettings(settings: TrainSettings): LearningSettings {
  const running = runningRules();
  return Object.fromEntries(Object.entries(settings).filter(([key]) => !(key in running))) as LearningSettings;
}
