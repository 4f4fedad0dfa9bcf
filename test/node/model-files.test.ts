import { readdirSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { createDetector, createModel, presets, toSafetensors } from 'tfjs-detection-layers';
import { loadModel, saveModel } from 'tfjs-detection-layers/node';
import { expect, test } from 'vitest';
import { calibrate } from '../support/compiling.js';
import { copyOf, filesIn, temporaryFolder } from '../support/folders.js';
import { inFreshProcess } from '../support/fresh-process.js';
import { fillDiskAfter } from '../support/full-disk.js';
import { layerTable, modelOf } from '../support/layer-table.js';
import { leastDetector, smallDetector } from '../support/small-detector.js';
import { largestDifference, randomTensor, readJson, readWeights, scrambleWeights } from '../support/tensors.js';

test('every layer, and a whole detector, load with tf.loadLayersModel in a fresh process', async () => {
  const folder = temporaryFolder();
  const cases = [
    ...layerTable.map((row) => ({ model: modelOf(row), shapes: row.shapes })),
    {
      model: calibrate(createModel({ ...presets.ltcb2, classes: 2, width: 0.02, fusion: 'bifpn' }), [2, 32, 32, 3]),
      shapes: [[32, 32, 3]],
    },
  ];
  const expected = [];
  for (const [index, { model, shapes }] of cases.entries()) {
    if (index < layerTable.length) scrambleWeights(model);
    await saveModel(model, join(folder, String(index)));
    expected.push(await [model.predict(shapes.map((shape) => randomTensor([1, ...shape])))].flat()[0].array());
  }

  const actual = await inFreshProcess(`
    import { readFileSync } from 'node:fs';
    import * as tf from '@tensorflow/tfjs';
    import 'tfjs-detection-layers';
    import './examples/custom-layer/eca.ts';
    import { Random } from './src/support/random.ts';
    const results = [];
    for (const [index, shapes] of ${JSON.stringify(cases.map(({ shapes }) => shapes))}.entries()) {
      const read = (name) => readFileSync(${JSON.stringify(folder)} + '/' + index + '/' + name);
      const json = JSON.parse(read('model.json'));
      const [{ paths, weights }] = json.weightsManifest;
      const model = await tf.loadLayersModel(tf.io.fromMemory({ ...json, weightSpecs: weights, weightData: new Uint8Array(read(paths[0])).buffer }));
      const inputs = shapes.map((shape, _, all, random = new Random(1)) => tf.rand([1, ...shape], () => random.uniform(-1, 1)));
      results.push(await [model.predict(inputs)].flat()[0].array());
    }
    console.log(JSON.stringify(results));`);
  expect(largestDifference(actual.flat(Infinity), expected.flat(Infinity))).toBe(0);
});

test('class names keep their spelling, and frozen layers stay frozen', async () => {
  const classes = ['traffic_light', 'L-ELAN', 'Grün'];
  const model = createModel({ classes, base: 'tiny', width: 0.02 });
  model.getLayer('stem0').trainable = false;
  const folder = temporaryFolder();
  await saveModel(model, folder);
  const loaded = await loadModel(join(folder, 'model.json'));
  expect((await createDetector(loaded, { compile: false })).classes).toEqual(classes);
  expect(loaded.getLayer('stem0').weights.map((weight) => weight.trainable)).not.toContain(true);
  expect(await readWeights(loaded)).toEqual(await readWeights(model));
});

test('saving again replaces the model, and touches nothing else', async () => {
  const folder = temporaryFolder({ 'notes.bin': 'mine' });
  const model = smallDetector();
  await saveModel(model, folder);
  scrambleWeights(model);
  await saveModel(model, folder);
  expect(readdirSync(folder).sort()).toEqual(['model.json', 'notes.bin', expect.stringMatching(/^weights-/)]);
  expect(await readWeights(await loadModel(folder))).toEqual(await readWeights(model));
});

test('of saves at once, from one process or several, one is there whole, and a load meanwhile gets a whole one', async () => {
  const folder = temporaryFolder();
  const models = [1, 2, 3].map((seed) => leastDetector({ seed, filters: 8 + seed }));
  const valuesOf = async (model) => Object.values(await readWeights(model));
  const whole = await Promise.all(models.map(valuesOf));
  const expectWhole = async () => {
    const loaded = await loadModel(folder);
    expect(whole).toContainEqual(await valuesOf(loaded));
    loaded.dispose();
  };
  await Promise.all(models.map((model) => saveModel(model, folder)));
  await expectWhole();

  let isSaving = true;
  const others = [1, 2].map((seed) =>
    inFreshProcess(`
      import { saveModel } from './src/node/index.ts';
      import { leastDetector } from './test/support/small-detector.ts';
      const models = [${seed}, 3].map((seed) => leastDetector({ seed, filters: 8 + seed }));
      for (let count = 0; count < 20; count++) await saveModel(models[count % 2], ${JSON.stringify(folder)});
      console.log(0);`),
  );
  const saving = Promise.all(others).finally(() => (isSaving = false));
  while (isSaving) await expectWhole();
  await saving;
  expect(readdirSync(folder)).toEqual(['model.json', expect.stringMatching(/^weights-/)]);
});

test('a load that a save overtakes gives the new model', async () => {
  const folder = temporaryFolder();
  await saveModel(leastDetector(), folder);
  const filters = await inFreshProcess(`
    import files from 'node:fs/promises';
    import { syncBuiltinESMExports } from 'node:module';
    import { loadModel, saveModel } from './src/node/index.ts';
    import { leastDetector } from './test/support/small-detector.ts';
    const folder = ${JSON.stringify(folder)};
    const { readFile } = files;
    files.readFile = async (path) => {
      const bytes = await readFile(path);
      files.readFile = readFile;
      syncBuiltinESMExports();
      await saveModel(leastDetector({ filters: 9 }), folder);
      return bytes;
    };
    syncBuiltinESMExports();
    console.log((await loadModel(folder)).layers[1].getConfig().filters);`);
  expect(filters).toBe(9);
});

test("a save leaves someone else's files alone, and the old model if the disk is full", async () => {
  for (const text of ['{ "mine": true }', 'mine']) {
    const folder = temporaryFolder({ 'model.json': text });
    await expect(saveModel(leastDetector(), folder)).rejects.toThrow(/model.json is no TensorFlow.js model/);
    expect(filesIn(folder)).toEqual({ 'model.json': text });
  }
  const folder = temporaryFolder({ 'weights-0123456789abcdef.bin': 'mine' });
  const old = leastDetector();
  await saveModel(old, folder);
  const before = filesIn(folder);
  for (const room of [0, 1]) {
    const makeRoom = await fillDiskAfter(room);
    await expect(saveModel(leastDetector({ seed: 2 }), folder)).rejects.toThrow(/no space left/);
    makeRoom();
    expect(filesIn(folder)).toMatchObject(before);
  }
  await saveModel(old, folder);
  expect(filesIn(folder)).toEqual(before);
});

test('a model that could not be loaded and used is not saved', async () => {
  const broken = smallDetector();
  const [kernel] = broken.getLayer('b').weights;
  kernel.write(tf.fill(kernel.shape, NaN));
  const shared = tf.layers.dense({ name: 'shared', units: 2 });
  const [outer, inner] = [0, 1].map(() => tf.input({ shape: [2] }));
  const nested = tf.model({ inputs: inner, outputs: shared.apply(inner) });
  const twice = tf.model({ inputs: outer, outputs: nested.apply(shared.apply(outer)) });

  const folder = temporaryFolder();
  for (const [model, message] of [
    [broken, `the weight ${kernel.originalName} is not finite`],
    [twice, 'shared/kernel is used both inside and outside a nested model'],
  ]) {
    for (const name of ['new', 'model.safetensors'])
      await expect(saveModel(model, join(folder, name))).rejects.toThrow(message);
    await expect(toSafetensors(model)).rejects.toThrow(message);
  }
  expect(readdirSync(folder)).toEqual([]);
});

test('a safetensors model whose weights have changed is refused', async () => {
  const bytes = await toSafetensors(leastDetector());
  await expect(loadModel(bytes.fill(0, -100))).rejects.toThrow(/hash of its weights differs/);
});

const editJson = (edit) => (folder) => {
  const json = readJson(join(folder, 'model.json'));
  edit(json);
  writeFileSync(join(folder, 'model.json'), JSON.stringify(json));
};
const weightsIn = (folder) =>
  join(
    folder,
    readdirSync(folder).find((name) => name.endsWith('.bin')),
  );

test.each([
  [
    'a newer format',
    editJson((json) => (json.userDefinedMetadata.tfjsDetectionLayers.formatVersion = 99)),
    /format version 99.*upgrade/,
  ],
  ['no weights', editJson((json) => delete json.weightsManifest), /it lists no weights/],
  ['short weights', (folder) => truncateSync(weightsIn(folder), 100), /\.bin should hold \d+ bytes, but holds 100/],
  [
    'a cut model.json',
    (folder) => writeFileSync(join(folder, 'model.json'), readFileSync(join(folder, 'model.json')).subarray(0, 99)),
    /JSON/,
  ],
])('a folder with %s is refused by name', async (_, damage, message) => {
  const folder = copyOf('saved-model-v1/plain-float32');
  damage(folder);
  const error = await loadModel(folder).catch((thrown) => thrown);
  expect(error.message).toMatch(message);
  expect(error.message).toContain(join(folder, 'model.json'));
});
