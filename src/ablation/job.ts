import * as tf from '@tensorflow/tfjs';
import { readSample, type Sample } from '../data/dataset.js';
import { createDetector } from '../detect/detector.js';
import { framePixels } from '../detect/frames.js';
import { describeDetector } from '../models/detector-info.js';
import { readMetadata } from '../models/metadata.js';
import { modulesOf } from '../models/parts.js';
import { profile } from '../models/profile.js';
import { fieldsOf, messageOf, StorageError } from '../support/errors.js';
import type { Folder } from '../support/host.js';
import { evaluate } from '../training/evaluate.js';
import { train, trainIn } from '../training/train.js';
import { FORMAT_VERSION, type JobResult, type Outcome, storeImages } from './job-result.js';
import type { Job, ScoredSplit, StudyJobs } from './study-jobs.js';

const TIMED_FRAMES = 21;

async function framesPerSecond(model: tf.LayersModel, sample: Sample, compile?: boolean): Promise<number> {
  const imageSize = describeDetector(model).imageSize!;
  const { image } = framePixels(await readSample(sample), { imageSize, antialias: true });
  const detector = await createDetector(model, { compile });
  const times: number[] = [];
  try {
    while (times.length < TIMED_FRAMES) {
      const started = performance.now();
      await detector.detect(image);
      times.push(performance.now() - started);
    }
  } finally {
    detector.dispose();
  }
  // The median leaves out the first frames, which warm the backend up.
  return 1000 / times.sort((a, b) => a - b)[TIMED_FRAMES >> 1];
}

function fileBytes(model: tf.LayersModel): number {
  // Generated names end in a count of what the process has built, which would differ for a job that was resumed.
  const topology = (model.toJSON() as string).replace(/\d+"/g, '"');
  return 2 * model.countParams() + topology.length;
}

async function trainAndScore(
  jobs: StudyJobs,
  split: ScoredSplit,
  { variant, seed }: Job,
  run?: Folder,
): Promise<JobResult> {
  const { data, protocol } = jobs;
  const options = { ...jobs.trainOptions, seed, ...(run && { folder: run.path, resume: true }) };
  const { compile, signal, maxDetections } = options;
  const model = await jobs.build(variant, seed);
  try {
    const modules = [...modulesOf(model), ...(readMetadata(model).pretrained ? ['pretrained'] : [])];
    const { bestEpoch, history, warnings } = await (run
      ? trainIn(run, model, data, options, { withPictures: false })
      : train(model, data, options));
    const scoring = { protocol, compile, signal, maxDetections, classes: data.classes };
    const { accumulator, classes } = await evaluate(model, split.samples, scoring);
    const { params, macs } = profile(model);
    return {
      formatVersion: FORMAT_VERSION,
      variant,
      seed,
      modules,
      params,
      macs,
      fileBytes: fileBytes(model),
      framesPerSecond: await framesPerSecond(model, split.samples[0], compile),
      backend: tf.getBackend(),
      bestEpoch,
      history,
      warnings,
      classes,
      protocol,
      images: storeImages(accumulator),
    };
  } finally {
    model.dispose();
  }
}

/**
 * Trains and scores one variant with one seed. With a folder, it goes on from any checkpoint there. It returns the
 * job's own errors as a failure, and throws those that concern the whole study: the signal, the disk, a lost claim or a callback.
 */
export async function runJob(jobs: StudyJobs, split: ScoredSplit, job: Job, run?: Folder): Promise<Outcome> {
  let isFromCallback = false;
  const watched =
    <Report>(callback?: (report: Report) => unknown) =>
    async (report: Report): Promise<void> => {
      isFromCallback = true;
      await callback?.(report);
      isFromCallback = false;
    };
  const { onStep, onEpoch, signal } = jobs.trainOptions;
  const trainOptions = { ...jobs.trainOptions, onStep: watched(onStep), onEpoch: watched(onEpoch) };
  try {
    signal?.throwIfAborted();
    await watched(jobs.onJob)({ ...job });
    return await trainAndScore({ ...jobs, trainOptions }, split, job, run);
  } catch (error) {
    // Without a folder, the finished jobs would be lost with the study, so a callback's error fails only its job.
    if (signal?.aborted || error instanceof StorageError || (isFromCallback && run)) throw error;
    return { ...job, message: messageOf(error), fields: fieldsOf(error) };
  }
}
