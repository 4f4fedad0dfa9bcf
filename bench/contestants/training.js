import { describeDetector } from '../../dist/esm/models/detector-info.js';
import { createLearner } from '../../dist/esm/training/create-learner.js';
import { ratesAt } from '../../dist/esm/training/schedule.js';
import { readTrainOptions } from '../../dist/esm/training/settings.js';
import { trainStep } from '../../dist/esm/training/step.js';
import { measure, settings } from '../measure.js';
import { buildModel, randomImage, startBackend } from '../setup.js';

const { size, batch, compile } = settings;
const { device, notes } = await startBackend();
const model = buildModel();
const info = describeDetector(model);
const options = readTrainOptions({ imageSize: size, batchSize: batch, compile }, info);

const scenes = Array.from({ length: batch }, () => ({
  image: randomImage(),
  objects: [0.1, 0.2, 0.3, 0.4].map((side, index) => ({
    box: [side, side, 2 * side, 2.2 * side].map((edge) => edge * size),
    classId: index % 2,
  })),
}));

function prepare() {
  const { learner } = createLearner(model, options);
  let step = 0;
  // On WebGPU each step waits for the one before it, so a run of steps times whole ones.
  return () => trainStep(learner, info.levels, scenes, options.loss, ratesAt(step++, 100, options));
}

await measure(device, prepare, notes);
