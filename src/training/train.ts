import * as tf from '@tensorflow/tfjs';
import { sizeOf } from '../boxes/box.js';
import { checkSamples, type Sample } from '../data/dataset.js';
import { ImageCache } from '../data/image-cache.js';
import type { Metrics } from '../metrics/summarize.js';
import { describeDetector, type DetectorInfo } from '../models/detector-info.js';
import { readMetadata, updateMetadata } from '../models/metadata.js';
import { mean } from '../support/numbers.js';
import { show } from '../support/options.js';
import { epochBatches } from './batches.js';
import { createLearner } from './create-learner.js';
import { evaluateWith } from './evaluate.js';
import type { Learner } from './learner.js';
import type { LossTerms } from './loss/detection-loss.js';
import { ratesAt } from './schedule.js';
import { type EpochReport, readTrainOptions, type TrainOptions, type TrainSettings } from './settings.js';
import { trainStep } from './step.js';

export interface TrainingData {
  classes?: readonly string[];
  train: readonly Sample[];
  val?: readonly Sample[];
}

export interface TrainResult {
  history: EpochReport[];
  /** The epoch whose weights the model now holds: the best on the validation samples, else the last. */
  bestEpoch: number;
  /** That epoch's validation results. */
  metrics?: Metrics;
  /** Why the steps ran op by op and not as one graph, if they did. */
  fallbackReason?: string;
}

/** Each epoch's weights would be compiled anew, which takes about as long as scoring this many samples op by op. */
const MIN_SAMPLES_TO_COMPILE_FOR = 200;

interface Run {
  model: tf.LayersModel;
  info: DetectorInfo;
  data: TrainingData;
  settings: TrainSettings;
  cache: ImageCache;
  learner: Learner;
}

function checkData(model: tf.LayersModel, { classes }: DetectorInfo, data: TrainingData): void {
  const named = readMetadata(model).classes;
  if (data.classes && (data.classes.length !== classes.length || (named && show(named) !== show(data.classes)))) {
    throw new Error(
      `train: the model's classes are ${show(named ?? classes.length)}, but the data's are ${show(data.classes)}.`,
    );
  }
  checkSamples(data.train, classes.length, 'data.train');
  checkSamples(data.val ?? [], classes.length, 'data.val');
  if (!data.train.some(({ objects }) => objects.length > 0))
    throw new Error('train: data.train has no labelled boxes.');
}

async function trainEpoch(run: Run, epoch: number): Promise<Pick<EpochReport, 'loss' | 'learningRate'>> {
  const { data, settings } = run;
  const stepsPerEpoch = Math.ceil(data.train.length / settings.batchSize);
  const losses: LossTerms[] = [];
  let learningRate = 0;
  for await (const scenes of epochBatches(data.train, run.cache, epoch, settings)) {
    const step = (epoch - 1) * stepsPerEpoch + losses.length;
    const rates = ratesAt(step, stepsPerEpoch, settings);
    const loss = await trainStep(run.learner, run.info.levels, scenes, settings.loss, rates);
    losses.push(loss);
    learningRate = rates.rate;
    await settings.onStep({ epoch, step: step + 1, steps: settings.epochs * stepsPerEpoch, loss });
    // Native steps block the event loop even when awaited, and would starve timers and signals.
    await new Promise((resolve) => setTimeout(resolve));
  }
  const [box, obj, cls] = (['box', 'obj', 'cls'] as const).map((term) => mean(losses.map((loss) => loss[term])));
  return { loss: { box, obj, cls }, learningRate };
}

function writeWeights(model: tf.LayersModel, values: readonly tf.Tensor[]): void {
  model.weights.forEach((weight, index) => weight.write(values[index]));
}

async function withWeights(model: tf.LayersModel, weights: tf.Tensor[], action: () => Promise<void>): Promise<void> {
  const live = model.weights.map((weight) => tf.clone(weight.read()));
  try {
    writeWeights(model, weights);
    await action();
  } finally {
    writeWeights(model, live);
    tf.dispose(live);
  }
}

async function validate({ model, data, settings, cache }: Run): Promise<Metrics | undefined> {
  if (!data.val?.length) return undefined;
  const { imageSize, batchSize } = settings;
  const compile = settings.compile && data.val.length >= MIN_SAMPLES_TO_COMPILE_FOR;
  return evaluateWith((sample) => cache.read(sample), model, data.val, { imageSize, batchSize, compile });
}

const fitness = (metrics?: Metrics): number => (metrics ? 0.1 * metrics.map50 + 0.9 * metrics.map50To95 : 0);

function headline({ map50, map50To95, precision, recall, f1 }: Metrics): EpochReport['validation'] {
  return { map50, map50To95, precision, recall, f1 };
}

/** Trains a detector and leaves the best epoch's averaged weights in it, also if an error ends the run early. */
export async function train(
  model: tf.LayersModel,
  data: TrainingData,
  options: TrainOptions = {},
): Promise<TrainResult> {
  const info = describeDetector(model);
  const settings = readTrainOptions(options, info);
  checkData(model, info, data);
  const cache = new ImageCache(sizeOf(settings.imageSize), settings.cacheMegabytes * 2 ** 20);
  const { learner, fallbackReason } = createLearner(model, settings);
  const run: Run = { model, info, data, settings, cache, learner };

  const result: TrainResult = { history: [], bestEpoch: 0, fallbackReason };
  let bestWeights = learner.averagedWeights();
  try {
    for (let epoch = 1; epoch <= settings.epochs; epoch++) {
      const started = performance.now();
      const learned = await trainEpoch(run, epoch);
      const weights = learner.averagedWeights();
      await withWeights(model, weights, async () => {
        const metrics = await validate(run);
        if (fitness(metrics) >= fitness(result.metrics)) {
          tf.dispose(bestWeights);
          bestWeights = weights.map((weight) => tf.clone(weight));
          Object.assign(result, { bestEpoch: epoch, metrics });
          updateMetadata(model, { imageSize: settings.imageSize, ...(data.classes && { classes: [...data.classes] }) });
        }
        const seconds = (performance.now() - started) / 1000;
        const report = { epoch, ...learned, validation: metrics && headline(metrics), seconds };
        result.history.push(report);
        await settings.onEpoch(report);
      }).finally(() => tf.dispose(weights));
    }
    return result;
  } finally {
    writeWeights(model, bestWeights);
    tf.dispose(bestWeights);
    learner.dispose();
  }
}
