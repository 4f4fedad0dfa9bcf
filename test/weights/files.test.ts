import { existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { loadModel as loadFromWeb, ltcbYolov7, toSafetensors } from 'tfjs-detection-layers';
import { loadModel, saveModel } from 'tfjs-detection-layers/node';
import { expect, onTestFinished, test } from 'vitest';
import { readMetadata } from '../../src/models/metadata.js';
import { fromFloat16, toFloat16 } from '../../src/support/float16.js';
import { fromBytes, withFileName } from '../../src/weights/load-model.js';
import { inChromium } from '../support/browser.js';
import { temporaryFolder } from '../support/folders.js';
import { describeUnless, describeWithShared, fixture, shared, unavailable } from '../support/needs.js';
import { smallDetector } from '../support/small-detector.js';
import { readWeights, scrambleWeights } from '../support/tensors.js';

test.each(['model', 'model.safetensors'])('%s holds float32 exactly, and float16 to its precision', async (name) => {
  const model = await loadModel(fixture('saved-model-v1/plain-float32'));
  const variance = model.weights.find((weight) => weight.name.includes('variance'));
  variance.write(tf.fill(variance.shape, 1e5));
  const expected = await readWeights(model);
  const path = join(temporaryFolder(), name);

  await saveModel(model, path);
  expect(await readWeights(await loadModel(path))).toEqual(expected);
  await saveModel(model, path, { precision: 'float16' });
  const half = await loadModel(path);
  expect(readMetadata(half)).toEqual(readMetadata(model));
  const errors = Object.entries(await readWeights(half)).flatMap(([key, values]) =>
    Array.from(values, (value, index) => Math.abs(value - expected[key][index]) / Math.max(1e-4, Math.abs(value))),
  );
  expect(Math.max(...errors)).toBeGreaterThan(0);
  expect(Math.max(...errors)).toBeLessThanOrEqual(2 ** -11);
});

test('every half survives the way to a number and back, and numbers round to the nearest, ties to even', () => {
  const finite = Array.from({ length: 0x7c00 }, (_, bits) => bits);
  expect([0x0001, 0x3c00, 0xc500, 0x7bff, 0x7c00, 0x7e00].map(fromFloat16)).toEqual([
    2 ** -24,
    1,
    -5,
    65504,
    Infinity,
    NaN,
  ]);
  expect(finite.filter((bits) => toFloat16(-fromFloat16(bits)) !== (bits | 0x8000))).toEqual([]);
  const between = (bits, share) => toFloat16(fromFloat16(bits) * (1 - share) + fromFloat16(bits + 1) * share) - bits;
  expect(
    finite
      .slice(0, -1)
      .filter((bits) => String([0.49, 0.5, 0.51].map((share) => between(bits, share))) !== `0,${bits % 2},1`),
  ).toEqual([]);
  expect([65520, 1e10, NaN].map(toFloat16).map(fromFloat16)).toEqual([Infinity, Infinity, NaN]);
});

test("full LTCB in float16 has the paper's size", async () => {
  const model = ltcbYolov7({ classes: 2 });
  expect((await toSafetensors(model, { precision: 'float16' })).length / 1e6).toBeCloseTo(71.3, 0);
  model.dispose();
});

async function serve(server) {
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  onTestFinished(() => server.close());
  return `http://127.0.0.1:${server.address().port}`;
}

test('a model loads from a URL, and a missing, short or changed file there is named', async () => {
  const model = smallDetector();
  const folder = temporaryFolder();
  await saveModel(model, folder);
  const server = createServer(({ url }, response) => {
    const [, kind, name] = new URL(url, 'http://localhost').pathname.split('/');
    const bytes = readFileSync(join(folder, name));
    if (name.endsWith('.bin') && (kind === 'missing' || !url.endsWith('?key=secret'))) response.writeHead(404).end();
    else if (kind === 'zeros' && name.endsWith('.bin')) response.end(bytes.fill(0));
    else response.end(kind === 'short' && name.endsWith('.bin') ? bytes.subarray(4) : bytes);
  });
  const origin = await serve(server);
  const url = (path) => `${origin}/${path}?key=secret`;

  for (const loaded of [await loadFromWeb(url('whole/')), await loadModel(new URL(url('whole/model.json')))])
    expect(await readWeights(loaded)).toEqual(await readWeights(model));
  await expect(loadModel(url('missing/'))).rejects.toThrow(
    /missing\/: cannot be loaded .*\.bin answered with status 404/,
  );
  await expect(loadModel(url('short/'))).rejects.toThrow(/\.bin should hold \d+ bytes/);
  await expect(loadModel(url('zeros/'))).rejects.toThrow(/the hash of weights-\w+\.bin differs/);
});

test('a load from a URL that a save overtakes gives the new model', async () => {
  const model = smallDetector();
  const folder = temporaryFolder();
  await saveModel(model, folder);
  let saving;
  const server = createServer(async ({ url }, response) => {
    if (url.endsWith('.bin')) await (saving ??= (scrambleWeights(model), saveModel(model, folder)));
    if (existsSync(join(folder, url))) response.end(readFileSync(join(folder, url)));
    else response.writeHead(404).end();
  });
  expect(await readWeights(await loadModel(`${await serve(server)}/`))).toEqual(await readWeights(model));
});

test('a layer that asks for far more weights than the file has is refused before it is built', async () => {
  const json = readFileSync(fixture('saved-model-v1/plain-float32/model.json'), 'utf8').replace(
    '"filters":4',
    '"filters":4e8',
  );
  await expect(loadBytes(Buffer.from(json))).rejects.toThrow('the layer a has filters 400000000');
});

test('a layer that reads from no layer is refused', async () => {
  const json = readFileSync(fixture('saved-model-v1/plain-float32/model.json'), 'utf8').replace('[[["a",', '[[["z",');
  await expect(loadBytes(Buffer.from(json))).rejects.toThrow('the layer b reads an input that no layer gives');
});

const beside = async (name) => readFileSync(fixture(`saved-model-v1/plain-float32/${name}`));
const loadBytes = (bytes) => withFileName('file', fromBytes(bytes, beside));

/** Cuts a file short, or changes a few bytes where its structure is: within `reach` of its start or its end. */
function fuzz(read, reach, numRuns) {
  const change = fc.record({
    at: fc.integer({ min: -reach, max: reach }),
    to: fc.oneof(fc.nat(255), fc.constantFrom(...Buffer.from('09e-"]'))),
  });
  const damage = fc.oneof(
    { arbitrary: fc.array(change, { minLength: 1, maxLength: 3 }), weight: 4 },
    { arbitrary: fc.double({ min: 0, max: 0.999, noNaN: true }), weight: 1 },
  );
  return async () => {
    const whole = read();
    const memoryBefore = process.resourceUsage().maxRSS;
    const run = async (changes) => {
      const bytes = Uint8Array.from(Array.isArray(changes) ? whole : whole.subarray(0, changes * whole.length));
      for (const { at, to } of Array.isArray(changes) ? changes : [])
        bytes[((at % bytes.length) + bytes.length) % bytes.length] = to;
      const cpuBefore = process.cpuUsage();
      const outcome = await loadBytes(bytes).catch((error) => error);
      // A cap on runaway work, far above any real load. It counts CPU time, so a busy machine does not trip it.
      expect(process.cpuUsage(cpuBefore).user / 1e6).toBeLessThan(20);
      if (outcome instanceof Error)
        return void expect(outcome.message).toMatch(
          /^file: cannot be loaded \((?!Cannot read prop|\S* is not (a function|iterable)).{8,}/s,
        );
      expect(Array.isArray(changes)).toBe(true);
      expect(outcome.countParams()).toBeGreaterThan(0);
      outcome.dispose();
    };
    await fc.assert(fc.asyncProperty(damage, run), { numRuns });
    expect((process.resourceUsage().maxRSS - memoryBefore) / 1024).toBeLessThan(500);
  };
}

const fixtureBytes = (path) => () => readFileSync(fixture(path));
test(
  'a damaged model.json gives a clear error or a model',
  fuzz(fixtureBytes('saved-model-v1/plain-float32/model.json'), 3000, 400),
);
test(
  'a damaged safetensors file does too',
  fuzz(fixtureBytes('saved-model-v1/plain-float32/model.safetensors'), 6000, 400),
);
test('and so does a damaged pickle', fuzz(fixtureBytes('pytorch/tensors.pt'), 2000, 2000));
describeWithShared('reference/models', 'a damaged official checkpoint', () => {
  test(
    'does too',
    fuzz(() => readFileSync(shared('reference/models/yolov7-tiny.stripped.pt')), 100_000, 30),
  );
});

describeUnless(unavailable.chromium, 'in a browser', () => {
  describeWithShared('reference/models', 'a .pt file', () => {
    test('loads from bytes, and goes through IndexedDB', async () => {
      const found = await inChromium(shared('reference/models'), async () => {
        const { loadModel, saveModel, useBackend } = globalThis.page;
        await useBackend('wasm', { wasmPath: '/wasm/' });
        const bytes = await (await fetch('/model/yolov7-tiny.stripped.pt')).arrayBuffer();
        await saveModel(await loadModel(bytes), 'indexeddb://tiny', { precision: 'float16' });
        const model = await loadModel('indexeddb://tiny');
        return { metadata: model.getUserDefinedMetadata(), kernel: [...(await model.weights[0].read().data())] };
      });
      const model = await loadModel(shared('reference/models/yolov7-tiny.stripped.pt'));
      expect(found.metadata.tfjsDetectionLayers.classes).toEqual(['immature', 'mature']);
      expect(found.kernel).toEqual([...(await model.weights[0].read().data())]);
    });
  });

  test('weights that have changed in IndexedDB are refused', async () => {
    const message = await inChromium(undefined, async () => {
      const { loadModel, saveModel, smallDetector, useBackend } = globalThis.page;
      await useBackend('wasm', { wasmPath: '/wasm/' });
      await saveModel(smallDetector(), 'indexeddb://small');
      const resultOf = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
      const database = await resultOf(indexedDB.open('tensorflowjs'));
      const store = database.transaction('models_store', 'readwrite').objectStore('models_store');
      const entry = await resultOf(store.get('small'));
      new Uint8Array(entry.modelArtifacts.weightData)[0] ^= 1;
      await resultOf(store.put(entry));
      return loadModel('indexeddb://small').catch((error) => error.message);
    });
    expect(message).toMatch(/^indexeddb:\/\/small: .*the hash of its weights differs/);
  });

  test('a study trains on samples in memory', async () => {
    const rows = await inChromium(undefined, async () => {
      const { ablate, leastDetector, rectangleData, useBackend } = globalThis.page;
      await useBackend('wasm', { wasmPath: '/wasm/' });
      const options = { seeds: 1, epochs: 8, imageSize: 32, batchSize: 4, learningRate: 0.03 };
      return (await ablate({ variants: { least: leastDetector }, data: rectangleData(32, 8), ...options })).rows;
    });
    expect(rows[0].map50.mean).toBeGreaterThan(0.3);
  });
});

test("in Node, the browser's loadModel says where the one for paths is", async () => {
  await expect(loadFromWeb('runs/mine')).rejects.toThrow(/import loadModel from 'tfjs-detection-layers\/node'/);
});
