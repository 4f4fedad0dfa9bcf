import type * as tf from '@tensorflow/tfjs';
import { sizeOf } from '../../boxes/box.js';
import type { Scene } from '../../data/augment.js';
import type { Sample } from '../../data/dataset.js';
import { ImageCache } from '../../data/image-cache.js';
import { PictureTasks } from '../../data/picture-tasks.js';
import { chooseAnchors } from '../../heads/anchor/anchors.js';
import type { Metrics } from '../../metrics/summarize.js';
import { describeDetector, headsOf, setAnchors } from '../../models/detector-info.js';
import { updateMetadata } from '../../models/metadata.js';
import { messageOf } from '../../support/errors.js';
import { foldedVariances, recordFolded } from '../../weights/folded-norms.js';
import { migrate } from '../../weights/migrate.js';
import { checkFinite, checkWeights, readValues, type WeightValues, writeValues } from '../../weights/model-weights.js';
import { type Checkpoint, encodeCheckpoint, type RunRecord } from '../checkpoint/checkpoint.js';
import type { RunIdentity } from '../checkpoint/identity.js';
import type { RunFolder } from '../checkpoint/run-folder.js';
import type { TrainSettings } from '../config/settings.js';
import { TrainStep } from '../step/train-step.js';
import { isUntrained, startingOffsets } from './batch-norms.js';
import { BatchStream } from './batches.js';
import { EpochRunner } from './epoch-runner.js';
import { frozenLayers } from './freeze.js';
import { progressDisplay } from './progress-display.js';
import type { EpochReport, StepReport, TrainResult } from './reports.js';
import { markUnfolded, normsToUnfold, unfoldNorms } from './unfold.js';
import { fitness, Validator } from './validation.js';

/** What `train` needs of a dataset. Without `val`, it keeps the last epoch. */
export interface TrainingData {
  classes?: readonly string[];
  train: readonly Sample[];
  val?: readonly Sample[];
}

interface Storage {
  folder: RunFolder;
  identity: RunIdentity;
  /** Where to go on from. */
  checkpoint?: Checkpoint;
}

function headline({ map50, map50To95, precision, recall, f1 }: Metrics): EpochReport['validation'] {
  return { map50, map50To95, precision, recall, f1 };
}

const finite = (values: WeightValues): WeightValues =>
  checkFinite(values, (name) => `train: ${name} is no longer finite. Try a lower learningRate.`);

/** One training run: its epochs, and what is scored, kept and written after each. */
export class Run {
  private record!: Omit<RunRecord, 'identity'>;
  private best!: WeightValues;

  constructor(
    private readonly model: tf.LayersModel,
    private readonly data: TrainingData,
    private readonly settings: TrainSettings,
    private readonly storage?: Storage,
  ) {}

  /** Leaves the best epoch's weights in the model, or the model as it was if no epoch ends. */
  async complete(): Promise<TrainResult> {
    const { model } = this;
    const checkpoint = this.storage?.checkpoint;
    const givenAnchors = describeDetector(model).levels.map(({ anchors }) => anchors);
    await migrate(model);
    const givenFolds = foldedVariances(model);
    if (checkpoint) this.resume(checkpoint);
    else await this.start();
    const { progress, warnings, anchors } = this.record;
    setAnchors(model, anchors);

    let fallbackReason: string | undefined;
    try {
      if (checkpoint) await this.storage?.folder.restoreModels(model, checkpoint);
      if (this.isOver) await this.report();
      else fallbackReason = await this.learn(checkpoint);
    } finally {
      writeValues(this.best);
      if (progress.bestEpoch === 0) {
        setAnchors(model, givenAnchors);
        recordFolded(model, ({ variance }) => givenFolds.has(variance));
      }
    }
    return { ...progress, warnings, fallbackReason };
  }

  private get isOver(): boolean {
    const { history, metrics } = this.record.progress;
    const { epochs, patience = Infinity } = this.settings;
    // A tie moves `bestEpoch` on, but is no progress.
    const lastGain = history.find(({ validation }) => validation && fitness(validation) === fitness(metrics))?.epoch;
    const hasStalled = history.at(-1)?.validation !== undefined && history.length - lastGain! >= patience;
    return history.length === epochs || hasStalled;
  }

  private async start(): Promise<void> {
    const { model, settings } = this;
    await checkWeights('train', model);
    // A frozen head could not learn to fit new anchors.
    const frozen = frozenLayers(model);
    const anchors = headsOf(model).some((head) => frozen.has(head)) ? 'keep' : settings.anchors;
    const { levels } = describeDetector(model);
    const choice = chooseAnchors(this.data.train, levels, sizeOf(settings.imageSize), { ...settings, anchors });
    this.record = { progress: { history: [], bestEpoch: 0 }, ...choice };
    this.best = await readValues(model.weights);
    if (isUntrained(model, this.best)) writeValues(startingOffsets(model, settings.startingBeta));
  }

  private resume({ values, ...record }: Checkpoint): void {
    this.record = record;
    this.best = values('best', this.model.weights);
    markUnfolded(this.model);
    this.labelModel();
  }

  private labelModel(): void {
    const { classes } = this.data;
    updateMetadata(this.model, { imageSize: this.settings.imageSize, ...(classes && { classes: [...classes] }) });
  }

  private async learn(checkpoint?: Checkpoint): Promise<string | undefined> {
    const { model, settings } = this;
    const { history } = this.record.progress;
    const display = settings.progress ? progressDisplay(settings, history) : undefined;
    const onStep = (report: StepReport): unknown => (display?.show(report), settings.onStep(report));

    const tasks = new PictureTasks(settings.workers);
    const cache = new ImageCache(sizeOf(settings.imageSize), settings.cacheMegabytes * 2 ** 20, tasks);
    let trainStep: TrainStep | undefined;
    try {
      // Begun first, so that the threads decode while the graph is being prepared.
      const batches = new BatchStream(this.data.train, cache, settings, history.length + 1);
      if (normsToUnfold(model).size > 0) unfoldNorms(model, await batches.peek());
      trainStep = new TrainStep(model, settings);
      for (const [name, { weights }] of Object.entries(checkpoint ? trainStep.states : {}))
        trainStep.write(name, checkpoint!.values(name, weights));
      const runner = new EpochRunner(model, trainStep, batches, settings, history.length);
      const validator = new Validator(model, this.data, settings, cache);
      while (!this.isOver) await this.epoch(trainStep, runner, validator, onStep);
      return trainStep.fallbackReason;
    } finally {
      display?.stop();
      trainStep?.dispose();
      await tasks.close();
    }
  }

  private async epoch(
    trainStep: TrainStep,
    runner: EpochRunner,
    validator: Validator,
    onStep: TrainSettings['onStep'],
  ): Promise<void> {
    const { progress } = this.record;
    const epoch = progress.history.length + 1;
    const started = performance.now();
    const learned = await runner.run(epoch, onStep);
    const live = finite(await trainStep.read('weights'));
    const { weights, metrics } = await validator.choose(epoch, (await runner.candidates()).map(finite));
    if (metrics && !progress.metrics) this.warn(await validator.leakWarning());
    if (fitness(metrics) >= fitness(progress.metrics) && (metrics || !progress.metrics)) {
      this.best = weights;
      Object.assign(progress, { bestEpoch: epoch, metrics });
      this.labelModel();
    }
    const report = {
      epoch,
      ...learned,
      validation: metrics && headline(metrics),
      seconds: (performance.now() - started) / 1000,
    };
    progress.history.push(report);
    await this.save(trainStep, live, weights);
    await this.report(epoch === 1 ? runner.latestBatches[0] : undefined);
    // A copy, so that the callback cannot change the history.
    await this.settings.onEpoch(structuredClone(report));
    trainStep.write('weights', live);
  }

  private warn(warning: string | undefined): void {
    const { warnings } = this.record;
    if (warning && !warnings.includes(warning)) warnings.push(warning);
  }

  /** Reports can be made again from the checkpoint, so one that fails does not end the run. */
  private async report(batch?: readonly Scene[]): Promise<void> {
    const folder = this.storage?.folder;
    const warnOf = (what: string) => (error: unknown) => this.warn(`${what}: ${messageOf(error)}`);
    if (batch) await folder?.writeBatch(batch).catch(warnOf('No batch.png'));
    await folder?.writeReports(this.record.progress).catch(warnOf('A report is missing'));
  }

  /** The checkpoint comes first. If a run dies after it, resuming writes the models from it. */
  private async save(trainStep: TrainStep, weights: WeightValues, last: WeightValues): Promise<void> {
    if (!this.storage) return;
    const { model, record } = this;
    const { folder, identity } = this.storage;
    const isBest = record.progress.bestEpoch === record.progress.history.length;
    const slots: Record<string, WeightValues> = { weights, best: this.best, ...(!isBest && { last }) };
    for (const name of Object.keys(trainStep.states)) slots[name] ??= finite(await trainStep.read(name));
    await folder.writeCheckpoint(encodeCheckpoint(model, { ...record, identity }, slots));
    await folder.writeModel('last', model);
    if (isBest) await folder.writeModel('best', model);
  }
}
