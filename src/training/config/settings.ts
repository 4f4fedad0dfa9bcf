// Settings are options once they are checked, with their defaults filled in.
import type * as tf from '@tensorflow/tfjs';
import { type Augmentation, augmentationOptions } from '../../data/augment.js';
import type { LossSettings } from '../../heads/anchor/settings.js';
import { nameOf } from '../../heads/index.js';
import { describeDetector } from '../../models/detector-info.js';
import { readMetadata } from '../../models/metadata.js';
import { hyperparametersOf } from '../../models/parts.js';
import { mapValues } from '../../support/collections.js';
import { OptionError } from '../../support/errors.js';
import { type Declarations, readSome, resolveOptions, type SettingsOf } from '../../support/options.js';
import { learningOptions, type runningOptions, type TrainOptions, trainOptions } from './options.js';
import { type Recipe, type RecipeContext, recipes } from './recipes.js';

export type LearningSettings = SettingsOf<typeof learningOptions> & { loss: LossSettings; augment: Augmentation };
export type TrainSettings = LearningSettings & SettingsOf<typeof runningOptions>;

/** The same declarations, with a recipe's defaults in place of their own. */
function withDefaults<Declared extends Declarations>(
  declared: Declared,
  overrides: Record<string, unknown> = {},
): Declared {
  return mapValues(declared as Declarations, (rule, key) => {
    const override = overrides[key];
    if (override === undefined) return rule;
    return rule.defaultFrom("the recipe's", (context: RecipeContext) =>
      typeof override === 'function' ? override(context) : override,
    );
  }) as Declarations as Declared;
}

export function readTrainOptions(options: TrainOptions, model: tf.LayersModel, sampleCount: number): TrainSettings {
  const isPretrained = readMetadata(model).pretrained !== undefined;
  const facts = { info: describeDetector(model), published: hyperparametersOf(model), isPretrained, sampleCount };
  const { recipe } = readSome('train', options, { recipe: learningOptions.recipe.resolve(facts) });
  const { loss, augment, ...overrides }: Recipe = recipes[recipe];

  const settings = resolveOptions('train', options, withDefaults(trainOptions, overrides), facts);
  if (settings.resume && settings.folder === undefined) throw new OptionError('train: resume needs a folder.');
  const context: RecipeContext = { ...facts, ...settings };
  return {
    ...settings,
    loss: resolveOptions(
      'train, in loss',
      settings.loss,
      withDefaults(facts.info.head.lossOptions, loss?.[nameOf(facts.info.head)]),
      context,
    ) as LossSettings,
    augment: resolveOptions('train, in augment', settings.augment, withDefaults(augmentationOptions, augment), context),
  };
}

export function learningSettings(settings: TrainSettings): LearningSettings {
  return Object.fromEntries(Object.entries(settings).filter(([key]) => key in learningOptions)) as LearningSettings;
}
