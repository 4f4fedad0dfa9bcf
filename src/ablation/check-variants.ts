// Each variant is built before any is trained, so that a mistake in the last does not wait for hours to show.
import type * as tf from '@tensorflow/tfjs';
import { type ImageSize, sizeOf } from '../boxes/box.js';
import { classMatcher } from '../data/class-matching.js';
import { checkSamples } from '../data/dataset.js';
import { updateMetadata } from '../models/metadata.js';
import { show } from '../support/options.js';
import type { TrainOptions } from '../training/config/options.js';
import { prepareData } from '../training/config/prepare-data.js';
import { type LearningSettings, learningSettings, readTrainOptions } from '../training/config/settings.js';
import { freezeLayers } from '../training/loop/freeze.js';
import type { Plan, ScoredSplit } from './plan.js';

export async function withModel<T>(
  plan: Plan,
  name: string,
  seed: number,
  use: (model: tf.LayersModel) => T | Promise<T>,
): Promise<T> {
  plan.trainOptions.signal?.throwIfAborted();
  const model = await plan.build(name, seed);
  try {
    return await use(model);
  } finally {
    model.dispose();
  }
}

export function settingsOf({ data }: Plan, model: tf.LayersModel, options: TrainOptions): LearningSettings {
  return learningSettings(readTrainOptions({ ...options, seed: 0 }, model, data.train?.length));
}

export interface CheckedVariant {
  name: string;
  settings: LearningSettings;
  hasFixedSize: boolean;
}

/** Makes the refusals of `train` and `evaluate`, and freezes what the options say. */
export function checkVariant(plan: Plan, split: ScoredSplit, name: string, model: tf.LayersModel): CheckedVariant {
  const { classes } = plan.data;
  const settings = settingsOf(plan, model, plan.trainOptions);
  prepareData(model, plan.data, settings);
  const listName = `data.${split.name}`;
  checkSamples(classMatcher(split.samples, classes).match(split.samples, listName), classes.length, listName);
  freezeLayers(model, settings.freeze);
  return { name, settings, hasFixedSize: model.inputs[0].shape[1] !== null };
}

/** Loaded weights bring their size with them, which must not pass for a gain. */
export function checkSizes(variants: readonly CheckedVariant[]): void {
  const [first, ...rest] = variants.filter(({ hasFixedSize }) => !hasFixedSize);
  const sides = ({ settings }: CheckedVariant): string => show(sizeOf(settings.imageSize));
  const other = rest.find((variant) => sides(variant) !== sides(first));
  if (!other) return;
  const [a, b] = [first, other].map(({ name, settings }) => `${name} at ${show(settings.imageSize)}`);
  throw new Error(`ablate: it would train ${a}, and ${b}. Give imageSize.`);
}

export async function checkVariants(plan: Plan, split: ScoredSplit): Promise<void> {
  const checked: CheckedVariant[] = [];
  for (const name of plan.variants)
    checked.push(await withModel(plan, name, plan.seeds[0], (model) => checkVariant(plan, split, name, model)));
  checkSizes(checked);
}

/** Makes each variant's default size the one that it began with, and a new variant's that of the others. */
export function withStoredSizes(plan: Plan, sizes: readonly (ImageSize | undefined)[]): Plan {
  async function build(name: string, seed: number): Promise<tf.LayersModel> {
    const model = await plan.build(name, seed);
    const imageSize = sizes[plan.variants.indexOf(name)] ?? sizes.find(Boolean);
    if (imageSize) updateMetadata(model, { imageSize });
    return model;
  }
  return { ...plan, build };
}
