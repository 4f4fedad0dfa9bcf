import * as tf from '@tensorflow/tfjs';
import { readSample, type Sample } from '../data/dataset.js';
import { createDetector } from '../detect/detector.js';
import { framePixels } from '../detect/frames.js';
import { describeDetector } from '../models/detector-info.js';
import { profile } from '../models/profile.js';
import { evaluate } from '../training/evaluate.js';
import { train } from '../training/train.js';
import { FORMAT_VERSION, type JobResult, storeImages } from './job-result.js';
import { modulesOf } from './modules.js';
import type { Job, Plan } from './plan.js';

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

/** Trains and scores one variant with one seed. With a folder, it goes on from any checkpoint there. */
export async function runJob(plan: Plan, { variant, seed }: Job, folder?: string): Promise<JobResult> {
  const { data, scoredSamples, protocol, trainOptions } = plan;
  const { compile } = trainOptions;
  const model = await plan.build(variant, seed);
  try {
    const stored = folder === undefined ? {} : { folder, resume: true };
    const { bestEpoch, history, warnings } = await train(model, data, { ...trainOptions, seed, ...stored });
    const { accumulator, classes } = await evaluate(model, scoredSamples, { protocol, compile });
    const { params, macs } = profile(model);
    return {
      formatVersion: FORMAT_VERSION,
      variant,
      seed,
      modules: modulesOf(model),
      params,
      macs,
      fileBytes: 2 * model.countParams() + (model.toJSON() as string).length,
      framesPerSecond: await framesPerSecond(model, scoredSamples[0], compile),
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
