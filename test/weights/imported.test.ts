// What is known, and not known, about weights from a PyTorch file has to stay with them. The fixtures are a fused
// state dict of random values, as the first release loaded and saved it.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import {
  attentionMaps,
  createDetector,
  createModel,
  evaluate,
  exportOnnx,
  gradCam,
  train,
  transferWeights,
} from 'tfjs-detection-layers';
import { loadModel, saveModel } from 'tfjs-detection-layers/node';
import { describe, expect, test } from 'vitest';
import { describeDetector } from '../../src/models/detector-info.js';
import { readMetadata } from '../../src/models/metadata.js';
import { foldedVariances } from '../../src/weights/folded-norms.js';
import { describeBackends, FAST_BACKEND } from '../support/backends.js';
import { temporaryFolder } from '../support/folders.js';
import { fixture } from '../support/needs.js';
import { rectangleData } from '../support/scenes.js';
import { expectClose, largestDifference, randomTensor, readJson, readWeights } from '../support/tensors.js';

const data = rectangleData(4, 0);
const step = { epochs: 1, imageSize: 64, batchSize: 4, learningRate: 1e-12, compile: false, workers: 0, seed: 1 };
const imported = (precision = 'float32') => loadModel(fixture(`saved-model-v1/imported-${precision}`));
const twin = (changes) => createModel({ base: 'tiny', width: 0.01, classes: 2, ...changes });
const foldedIn = (model) => [...foldedVariances(model)].map(({ originalName }) => originalName).sort();

async function savedAndLoaded(model, name, precision) {
  const path = join(temporaryFolder(), name);
  await saveModel(model, path, { precision });
  return loadModel(path);
}

async function transferred(source, target = twin()) {
  await transferWeights(source, target);
  return target;
}

/** Without our `loadModel`, and so without its migration. */
function loadedByTfjs() {
  const folder = fixture('saved-model-v1/imported-float16');
  const json = readJson(join(folder, 'model.json'));
  const [{ paths, weights: weightSpecs }] = json.weightsManifest;
  const weightData = Uint8Array.from(readFileSync(join(folder, paths[0]))).buffer;
  return tf.loadLayersModel(tf.io.fromMemory({ ...json, weightSpecs, weightData }));
}

describeBackends([FAST_BACKEND], () => {
  describe('a model whose file has no size', () => {
    const picture = data.train[0].readPixels();

    test.each(
      Object.entries({
        createDetector,
        exportOnnx,
        evaluate: (model) => evaluate(model, data.train),
        train: (model) => train(model, data),
        gradCam: (model) => gradCam(model, picture),
        attentionMaps: (model) => attentionMaps(model, picture),
      }),
    )('makes %s ask for it', async (name, use) => {
      await expect(use(await imported())).rejects.toThrow(`${name}: imageSize must be the size that the model was`);
    });

    test('has none after saving or transfer, until it is trained', async () => {
      const sizeOf = (model) => describeDetector(model).imageSize;
      const model = await transferred(await savedAndLoaded(await imported(), 'a.safetensors'));
      expect([sizeOf(model), sizeOf(await savedAndLoaded(twin(), 'a'))]).toEqual([undefined, 640]);
      await train(model, data, step);
      expect([sizeOf(model), sizeOf(await transferred(model))]).toEqual([64, 64]);
    });
  });

  describe('a fused model', () => {
    async function interrupted(model) {
      const onStep = () => Promise.reject(new Error('stop'));
      await expect(train(model, data, { ...step, onStep })).rejects.toThrow('stop');
      return model;
    }

    test.each(
      Object.entries({
        'in format 1': () => imported(),
        'in format 1 and float16': () => imported('float16'),
        'in format 2 and float16': () => loadModel(fixture('saved-model-v2/model.safetensors')),
        'loaded by TensorFlow.js': loadedByTfjs,
        'saved in float16': async () => savedAndLoaded(await imported(), 'a', 'float16'),
        transferred: async () => transferred(await imported('float16')),
        'wired anew': () => imported('float16').then(({ inputs, outputs }) => tf.model({ inputs, outputs })),
        'after a run that ended early': async () => interrupted(await imported()),
      }),
    )('%s starts training from what it computed', async (_, make) => {
      const model = await make();
      const images = randomTensor([1, 64, 64, 3], 1, 0, 1);
      const stem = () => model.getLayer('stem0').apply(images);
      const before = stem();
      await train(model, data, { ...step, calibrationBatches: 0 });
      await expectClose(stem(), before, 'stem', 0.01);
      expect((await readWeights(model))['stem0/bn/gamma']).not.toContain(1);
      expect(foldedIn(model)).toEqual([]);
    });

    test('stays fused where it was frozen, in the saved model and after resuming', async () => {
      const options = { ...step, freeze: /^stem/, folder: temporaryFolder(), resume: true };
      const [first, resumed] = [await imported(), await imported()];
      for (const model of [first, resumed]) await train(model, data, options);
      for (const model of [first, resumed, await loadModel(join(options.folder, 'last'))])
        expect(foldedIn(model)).toEqual(['stem0/bn/moving_variance', 'stem1/bn/moving_variance']);
    });

    test("passes on to a GhostConv's primary part, and is forgotten under unfused weights", async () => {
      const target = await transferred(await imported(), twin({ ghostBackboneElan: true }));
      expect(foldedIn(target).filter((name) => name.startsWith('p5_elan/out'))).toEqual([
        'p5_elan/out/primary/bn/moving_variance',
      ]);
      expect(foldedIn(await transferred(twin(), target))).toEqual([]);
    });

    test('is not rescaled in training mode outside train', async () => {
      const model = await imported();
      const images = randomTensor([2, 32, 32, 3], 1, 0, 1);
      await expectClose(model.apply(images, { training: true })[0], model.apply(images)[0]);
    });

    test('is not told by its values in format 2', async () => {
      const model = twin();
      model.setWeights((await imported()).getWeights());
      expect(foldedIn(await savedAndLoaded(model, 'a'))).toEqual([]);
    });
  });

  test('the spec of format 1 builds its model again', async () => {
    const model = await imported();
    expect(createModel({ ...readMetadata(model).spec, classes: 2 }).countParams()).toBe(model.countParams());
  });

  test('a model in format 2 gives the heads that it gave when it was saved', async () => {
    const model = await loadModel(fixture('saved-model-v2/model.safetensors'));
    const heads = await model.predict(randomTensor([1, 32, 32, 3], 1, 0, 1))[2].data();
    expect(largestDifference(heads, readJson(fixture('saved-model-v2/expected.json')).heads)).toBeLessThan(1e-5);
    expect(readMetadata(model)).toMatchObject({ formatVersion: 2, imageSize: 'unknown' });
  });
});
