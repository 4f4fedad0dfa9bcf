import { cpSync, readdirSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createDetector, createModel, presets } from 'tfjs-detection-layers';
import { loadModel, saveModel } from 'tfjs-detection-layers/node';
import { expect, test } from 'vitest';
import { layerClasses } from '../../src/layers/register.js';
import { calibrate } from '../support/compiling.js';
import { temporaryFolder } from '../support/folders.js';
import { inFreshProcess } from '../support/fresh-process.js';
import { layerTable, modelOf } from '../support/layer-table.js';
import { fixture } from '../support/needs.js';
import { smallDetector } from '../support/small-detector.js';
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

test('models in format 1, with every layer among them, give the heads that they gave when they were saved', async () => {
  const layers = [];
  for (const name of ['saved-model-v1', 'saved-model-v1-mobile']) {
    const model = await loadModel(fixture(name));
    const { heads, classes } = readJson(fixture(`${name}/expected.json`));
    expect((await createDetector(model, { compile: false })).classes).toEqual(classes);
    expect(largestDifference(await model.predict(randomTensor([1, 32, 32, 3], 1, 0, 1)).data(), heads)).toBeLessThan(
      1e-5,
    );
    layers.push(...model.layers);
  }
  expect(layers.map((layer) => layer.constructor)).toEqual(expect.arrayContaining(layerClasses));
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
  const folder = temporaryFolder();
  cpSync(fixture('saved-model-v1'), folder, { recursive: true });
  damage(folder);
  const error = await loadModel(folder).catch((thrown) => thrown);
  expect(error.message).toMatch(message);
  expect(error.message).toContain(join(folder, 'model.json'));
});
