import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import sharp from 'sharp';
import { connect, convBnAct, detectionHead, evaluate, train } from 'tfjs-detection-layers';
import { loadDataset, loadModel } from 'tfjs-detection-layers/node';
import { expect, test } from 'vitest';
import { describeBackends, FAST_BACKEND } from '../support/backends.js';
import { temporaryFolder } from '../support/folders.js';
import { describeWithShared, shared } from '../support/needs.js';
import { rectangleData, rectangleSample } from '../support/scenes.js';
import { leastDetector, smallDetector } from '../support/small-detector.js';

const brief = { epochs: 1, imageSize: 32, batchSize: 4, seed: 1, workers: 0, compile: false };
const marked = (samples, mark) =>
  samples.map((sample) => ({ ...sample, objects: sample.objects.map((object) => ({ ...object, ...mark })) }));

/** Rectangles as a YOLO dataset, whose red and blue ones have the ids that those names have in `names`. */
async function loadRectangles(names, count = 12, [red, blue] = ['red', 'blue']) {
  const files = { 'data.yaml': `train: images\nnames: ${JSON.stringify(names)}\n` };
  for (let seed = 0; seed < count; seed++) {
    const { objects, readPixels } = rectangleSample(seed);
    const [{ box, classId }] = objects;
    const row = [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2, box[2] - box[0], box[3] - box[1]].map((x) => x / 64);
    files[`labels/${seed}.txt`] = [names.indexOf([red, blue][classId]), ...row].join(' ');
    const raw = { width: 64, height: 64, channels: 3 };
    files[`images/${seed}.png`] = await sharp(readPixels().data, { raw }).png().toBuffer();
  }
  return loadDataset(temporaryFolder(files), { validationShare: 0 });
}

describeBackends([FAST_BACKEND], () => {
  test('classes are matched by name, and an unknown one is an error', async () => {
    const [own, turned] = [await loadRectangles(['red', 'blue'], 32), await loadRectangles(['x', 'blue', 'red'], 32)];
    const other = await loadRectangles(['ripe', 'blue'], 12, ['ripe', 'blue']);
    const model = smallDetector();
    const options = { ...brief, epochs: 12, imageSize: 64, learningRate: 0.01, validateEvery: 12, compile: true };
    const { metrics } = await train(model, { train: own.train, val: turned.train }, options);
    const score = async (samples, options) => (await evaluate(model, samples, options)).map50;
    const expected = await score(own.train);
    expect(expected).toBeGreaterThan(0.5);
    expect([metrics.classes, metrics.map50]).toEqual([['red', 'blue'], expect.closeTo(expected, 4)]);
    expect(await score(turned.train)).toBe(expected);
    expect(await score(turned.train.map((sample) => ({ ...sample, objects: sample.objects.slice() })))).toBe(expected);

    const unknown = /\.png: the model has no class "ripe", only \["red","blue"\]/;
    await expect(score(other.train)).rejects.toThrow(unknown);
    await expect(train(model, { ...own, val: other.train }, brief)).rejects.toThrow(unknown);
    await expect(evaluate(smallDetector(), turned.train)).rejects.toThrow(/the model has 2 classes, but the samples/);

    // Classes can be renamed, and labels that the user has copied are taken by their ids.
    expect(await score(other.train, { classes: ['red', 'blue'] })).toBe(await score(marked(other.train, {})));
    expect(await score(marked(turned.train, {}), { classes: turned.classes })).toBe(expected);
    const renamed = await train(smallDetector(), { classes: ['rot', 'blau'], train: own.train, val: own.train }, brief);
    expect(renamed.metrics.classes).toEqual(['rot', 'blau']);
  });

  describeWithShared('checkpoints', 'with a model of the palm data', () => {
    test('strawberries are refused', async () => {
      const model = await loadModel(shared('checkpoints/palm-yolov7-w025.pt'));
      const { val } = await loadDataset(shared('datasets/strawberry/data.yaml'), { decodeAll: false });
      await expect(evaluate(model, val)).rejects.toThrow(/the model has no class "(unripe|ripe|peduncle)"/);
    });
  });

  test('data with nothing to learn or to score is refused', async () => {
    const data = rectangleData(4, 2);
    for (const [changes, message, options] of [
      [{ val: data.val.map((sample) => ({ ...sample, objects: [] })) }, /2 images of data.val have no labelled boxes/],
      [{ val: marked(data.val, { crowd: true }) }, /data.val have no labelled boxes/],
      [{ val: marked(data.val, { difficult: true }) }, /data.val have no labelled boxes/],
      [{ train: marked(data.train, { crowd: true }) }, /data.train has no labelled boxes/],
      [{ train: marked(data.train, { box: [0.1, 0.2, 0.6, 0.9] }) }, /none can be learned. Boxes must be in pixels/],
      [{ val: [] }, /patience needs samples in data.val/, { patience: 2 }],
    ])
      await expect(train(leastDetector(), { ...data, ...changes }, { ...brief, ...options })).rejects.toThrow(message);
  });

  test('validation images that are also trained on are counted, even copies with other labels', async () => {
    const data = rectangleData(8, 3);
    const leaks = async (val) =>
      (await train(leastDetector(), { ...data, val }, { ...brief, epochs: 2 })).warnings.filter((warning) =>
        warning.includes('also training images'),
      );
    expect(await leaks(data.val)).toEqual([]);
    const copy = { ...rectangleSample(5, 80, 64), objects: [] };
    expect(await leaks([...data.val, data.train[0], copy])).toEqual([expect.stringMatching(/^2 of 5 validation/)]);
  });

  test('each epoch keeps whichever batch-norm statistics score better', async () => {
    const fitnessBy = async (calibrationBatches) => {
      const options = { ...brief, epochs: 14, imageSize: 64, learningRate: 0.01, compile: true, calibrationBatches };
      const { history } = await train(smallDetector(), rectangleData(48, 16), options);
      return history.map(({ validation }) => 0.1 * validation.map50 + 0.9 * validation.map50To95);
    };
    const averaged = await fitnessBy(0);
    const gains = (await fitnessBy(1)).map((value, epoch) => value - averaged[epoch]);
    expect(Math.min(...gains)).toBeCloseTo(0, 6);
    expect(Math.max(...gains)).toBeGreaterThan(0.01);
  });

  test('365 classes train with a folder, and a report that fails costs nothing but itself', async () => {
    const build = () => {
      const image = tf.input({ shape: [null, null, 3] });
      const features = connect(convBnAct({ filters: 8, kernelSize: 5, strides: 8, seed: 1 }), image);
      const head = detectionHead({ classes: 365, stride: 8, anchors: [[14, 12]], seed: 1 });
      return tf.model({ inputs: image, outputs: connect(head, features) });
    };
    const val = Array.from({ length: 365 }, (_, classId) => marked([rectangleSample(classId + 9)], { classId })[0]);
    const data = { train: rectangleData(4, 0).train, val };
    const folder = temporaryFolder();
    const options = { ...brief, epochs: 2, batchSize: 32, folder, resume: true };
    const onStep = ({ epoch }) =>
      epoch === 1 ? mkdirSync(join(folder, 'loss.svg')) : Promise.reject(new Error('stop'));
    await expect(train(build(), data, { ...options, onStep })).rejects.toThrow('stop');

    const epochs = [];
    const { warnings } = await train(build(), data, { ...options, onEpoch: ({ epoch }) => epochs.push(epoch) });
    expect(epochs).toEqual([2]);
    expect(warnings).toContainEqual(expect.stringMatching(/^A report is missing.*loss\.svg/));
    expect(readFileSync(join(folder, 'confusion-matrix.svg'), 'utf8')).toContain('</svg>');
  });
});
