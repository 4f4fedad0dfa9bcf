import type * as tf from '@tensorflow/tfjs';
import { freezeLayers } from './freeze.js';
import { firstDifference, identifyRun } from './identity.js';
import type { TrainOptions } from './options.js';
import { prepareData } from './prepare-data.js';
import type { TrainResult } from './reports.js';
import { Run, type TrainingData } from './run.js';
import { RunFolder } from './run-folder.js';
import { readTrainOptions } from './settings.js';

/** An option that is not given keeps the value that the run began with, such as its random seed. */
function withStored(stored: TrainOptions, given: TrainOptions): TrainOptions {
  const set = <T extends object>(options?: T): Partial<T> =>
    Object.fromEntries(Object.entries(options ?? {}).filter(([, value]) => value != null)) as Partial<T>;
  const loss = { ...stored.loss, ...set(given.loss) };
  return { ...stored, ...set(given), loss, augment: { ...stored.augment, ...set(given.augment) } };
}

async function trainIn(
  folder: RunFolder,
  model: tf.LayersModel,
  data: TrainingData,
  options: TrainOptions,
): Promise<TrainResult> {
  const checkpoint = await folder.readCheckpoint(model);
  const settings = readTrainOptions(withStored(checkpoint?.identity.settings ?? {}, options), model, data.train.length);
  const identity = await identifyRun(model, data, settings);
  const difference = checkpoint && firstDifference(checkpoint.identity, identity);
  if (difference) throw new Error(`train: the run in ${folder.path} cannot be resumed, since ${difference}.`);
  await folder.writeSettings(identity.settings);

  const result = await new Run(model, data, settings, { folder, identity, checkpoint }).complete();
  // On a GPU, an epoch that was repeated after a crash can score differently from the one that wrote `best`.
  if (checkpoint) await folder.writeModel('best', model);
  return result;
}

/** Trains a detector and leaves the best epoch's averaged weights in it, also if an error ends the run early. */
export async function train(
  model: tf.LayersModel,
  given: TrainingData,
  options: TrainOptions = {},
): Promise<TrainResult> {
  const settings = readTrainOptions(options, model, given.train?.length);
  const data = prepareData(model, given, settings);
  settings.signal?.throwIfAborted();
  const thaw = freezeLayers(model, settings.freeze);
  try {
    if (settings.folder === undefined) return await new Run(model, data, settings).complete();
    const folder = await RunFolder.open(settings.folder, settings.resume);
    return await trainIn(folder, model, data, options).finally(folder.close);
  } finally {
    thaw();
  }
}
