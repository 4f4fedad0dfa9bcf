import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { convBnAct, createModel, detectionHead, evaluate, historyToCsv, train } from 'tfjs-detection-layers';
import { loadDataset, loadModel, readImage, saveModel, writeImage } from 'tfjs-detection-layers/node';
import { expect, test } from 'vitest';
import { describeBackends, FAST_BACKEND } from '../support/backends.js';
import { filesIn, temporaryFolder } from '../support/folders.js';
import { inFreshProcess } from '../support/fresh-process.js';
import { fillDiskAfter } from '../support/full-disk.js';
import { fixture } from '../support/needs.js';
import { hiddenChanges, ownDetector, randomLayers } from '../support/own-layers.js';
import { rectangleData, withChangedPixel } from '../support/scenes.js';
import { leastDetector, smallDetector } from '../support/small-detector.js';
import { readJson } from '../support/tensors.js';

const data = rectangleData(12, 4);
const brief = { epochs: 4, imageSize: 32, batchSize: 4, seed: 1, workers: 0 };
const valuesOf = (model) => Promise.all(model.weights.map(async (weight) => [...(await weight.read().data())]));
const untimed = ({ history }) => history.map((report) => ({ ...report, seconds: 0, dataSeconds: 0 }));

/** Its saved form is the same each time, since it has no generated names. */
function namedDetector() {
  const image = tf.input({ name: 'image', shape: [null, null, 3] });
  const stem = convBnAct({ name: 'stem', filters: 8, kernelSize: 5, strides: 8, seed: 1 });
  const head = detectionHead({ name: 'head', classes: 2, stride: 8, anchors: [[14, 12]], seed: 1 });
  return tf.model({ name: 'named', inputs: image, outputs: head.apply(stem.apply(image)) });
}

/** Runs until the given step, and no further. */
async function interrupted(model, options, lastStep) {
  const stop = new AbortController();
  const onStep = ({ step }) => step === lastStep && stop.abort(new Error('enough'));
  await expect(train(model, data, { ...options, signal: stop.signal, onStep })).rejects.toThrow('enough');
}

describeBackends([FAST_BACKEND], (backend) => {
  test('a run writes its models, history, plots and a batch', async () => {
    const folder = join(temporaryFolder(), 'new', 'run');
    const model = leastDetector();
    const { history, metrics } = await train(model, data, { ...brief, folder });
    expect(readdirSync(folder)).toEqual(
      expect.arrayContaining([
        'checkpoint.safetensors',
        'last',
        'loss.svg',
        'map.svg',
        'pr-curve.svg',
        'settings.json',
      ]),
    );
    expect(readFileSync(join(folder, 'history.csv'), 'utf8')).toBe(historyToCsv(history));
    expect(historyToCsv(history).trim().split('\n')).toHaveLength(5);
    expect(await readImage(join(folder, 'batch.png'))).toMatchObject({ width: 68, height: 68 });
    const best = await loadModel(join(folder, 'best'));
    expect(await valuesOf(best)).toEqual(await valuesOf(model));
    expect((await evaluate(best, data.val)).map50).toBeCloseTo(metrics.map50, 4);
  });

  test('a process that is killed halfway through a checkpoint resumes to identical weights', async () => {
    const folder = temporaryFolder();
    const options = { ...brief, folder, resume: true };
    const killed = inFreshProcess(`
      import files from 'node:fs/promises';
      import { syncBuiltinESMExports } from 'node:module';
      import { train } from './src/index.ts';
      import { useBackend } from './src/node/index.ts';
      import { rectangleData } from './test/support/scenes.ts';
      import { smallDetector } from './test/support/small-detector.ts';

      const { writeFile } = files;
      let checkpoints = 0;
      files.writeFile = async (file, content, ...rest) => {
        if (!Array.isArray(content) || ++checkpoints < 3) return writeFile(file, content, ...rest);
        await writeFile(file, content.slice(0, content.length / 2));
        process.kill(process.pid, 'SIGKILL');
      };
      syncBuiltinESMExports();
      await useBackend('${backend}');
      await train(smallDetector(), rectangleData(12, 4), ${JSON.stringify({ ...options, workers: 2 })});`);
    await expect(killed).rejects.toMatchObject({ signal: 'SIGKILL' });
    const halfWritten = () => readdirSync(folder, { recursive: true }).filter((name) => name.endsWith('.tmp'));
    expect(halfWritten()).toHaveLength(1);

    const [resumed, whole] = [smallDetector(), smallDetector()];
    const epochs = [];
    const result = await train(resumed, data, { ...options, onEpoch: ({ epoch }) => epochs.push(epoch) });
    expect(epochs).toEqual([3, 4]);
    expect(untimed(result)).toEqual(untimed(await train(whole, data, brief)));
    expect(await valuesOf(resumed)).toEqual(await valuesOf(whole));
    expect(halfWritten()).toEqual([]);
  });

  test.each([
    ['gradients that are still accumulating', { recipe: 'paper', accumulation: 2, warmupEpochs: 0 }],
    ['refitted anchors, op by op', { anchors: 'fit', compile: false }],
  ])('a resumed run has its options, its seed and %s', async (_, own) => {
    const folder = temporaryFolder();
    await interrupted(leastDetector(), { ...brief, ...own, seed: undefined, folder }, 5);
    const [resumed, whole] = [leastDetector({ seed: 2 }), leastDetector()];
    const result = await train(resumed, data, { folder, resume: true, compile: own.compile, workers: 0 });
    const { seed } = readJson(join(folder, 'settings.json'));
    expect(untimed(result)).toEqual(untimed(await train(whole, data, { ...brief, ...own, seed })));
    expect(await valuesOf(resumed)).toEqual(await valuesOf(whole));
    expect(resumed.layers.at(-1).anchors).toEqual(whole.layers.at(-1).anchors);

    const finished = leastDetector({ seed: 3 });
    expect(await train(finished, data, { folder, resume: true })).toMatchObject({ history: result.history });
    expect(await valuesOf(finished)).toEqual(await valuesOf(whole));
  });

  test('wherever the disk fills up, the run resumes to the same files', async () => {
    const options = { ...brief, epochs: 2, compile: false, resume: true };
    const results = (folder) => ({ ...filesIn(folder), 'history.csv': 0, 'checkpoint.safetensors': 0, 'batch.png': 0 });
    const whole = temporaryFolder();
    await train(namedDetector(), data, { ...options, folder: whole });
    // An epoch writes its checkpoint and two files for each model, and then reports, whose loss does not stop it.
    for (const room of [0, 1, 2, 3, 4, 5, 6, 13, 15]) {
      const folder = temporaryFolder();
      const makeRoom = await fillDiskAfter(room);
      await expect(train(namedDetector(), data, { ...options, folder })).rejects.toThrow(
        /cannot be written .*no space/,
      );
      makeRoom();
      await train(namedDetector(), data, { ...options, folder });
      expect(results(folder), `after ${room} files`).toEqual(results(whole));
    }
  });

  test('a run that was cut short in its first epoch resumes with its options, or starts anew with others', async () => {
    for (const [given, epochs] of [
      [{}, 4],
      [{ ...brief, epochs: 1 }, 1],
    ]) {
      const folder = temporaryFolder();
      await interrupted(leastDetector(), { ...brief, folder }, 1);
      const { history } = await train(leastDetector(), data, { ...given, folder, resume: true, workers: 0 });
      expect(history).toHaveLength(epochs);
      expect(readJson(join(folder, 'settings.json'))).toMatchObject({ imageSize: 32, seed: 1 });
    }
  });

  test("resuming restores a finished run's models and reports, and a plot that fails costs no other", async () => {
    const folder = temporaryFolder();
    // So high a rate that the last epoch is not the best.
    const options = { ...brief, folder, resume: true, learningRate: 0.2, epochs: 6 };
    const { bestEpoch } = await train(namedDetector(), data, options);
    expect(bestEpoch).toBeLessThan(6);
    const before = { ...filesIn(folder), 'loss.svg': undefined };
    for (const name of ['last', 'history.csv', 'loss.svg', 'map.svg']) rmSync(join(folder, name), { recursive: true });
    for (const name of readdirSync(join(folder, 'best'))) truncateSync(join(folder, 'best', name), 10);
    mkdirSync(join(folder, 'loss.svg'));
    const { warnings } = await train(namedDetector(), data, options);
    expect(warnings).toContainEqual(expect.stringMatching(/loss.svg: cannot be written/));
    expect(filesIn(folder)).toEqual(before);
  });

  test("a run without a sound checkpoint, and someone else's files, are refused and left as they are", async () => {
    const run = temporaryFolder();
    await train(leastDetector(), data, { ...brief, epochs: 1, folder: run });
    const checkpoint = join(run, 'checkpoint.safetensors');
    const refuses = async (folder, message) => {
      const before = filesIn(folder);
      await expect(train(leastDetector(), data, { folder, resume: true })).rejects.toThrow(message);
      expect(filesIn(folder)).toEqual(before);
    };
    const bytes = readFileSync(checkpoint);
    writeFileSync(checkpoint, bytes.fill(0, bytes.length - 2000));
    await refuses(run, /checkpoint.safetensors: cannot be resumed \(its checksum differs/);
    rmSync(checkpoint);
    await refuses(run, /without its checkpoint.safetensors.*overwrite best, last, history.csv/);
    for (const text of ['{ "theme": "dark" }', 'null', ''])
      await refuses(temporaryFolder({ 'settings.json': text }), /holds other files/);
  });

  test("a callback may save the model into the run's own folder", async () => {
    const [folder, model] = [temporaryFolder(), leastDetector()];
    await train(model, data, { ...brief, epochs: 1, folder, onEpoch: () => saveModel(model, folder) });
    expect(await valuesOf(await loadModel(folder))).toEqual(await valuesOf(model));
  });

  test('a run that has lost its claim writes nothing more', async () => {
    const folder = temporaryFolder();
    let before;
    const onEpoch = () => {
      rmSync(join(folder, '.claim'), { recursive: true });
      before = filesIn(folder);
    };
    await expect(train(leastDetector(), data, { ...brief, folder, onEpoch })).rejects.toThrow(
      /the claim on it is lost/,
    );
    expect(filesIn(folder)).toEqual(before);
  });

  test('a run is not resumed with other code, wiring or pixels', async () => {
    const options = { ...brief, epochs: 1, compile: false, folder: temporaryFolder(), resume: true };
    const { history } = await train(ownDetector(), data, options);
    for (const [change, message] of hiddenChanges)
      await expect(train(ownDetector(change()), data, options)).rejects.toThrow(message);
    const changed = { ...data, train: withChangedPixel(data.train, 7) };
    await expect(train(ownDetector(), changed, options)).rejects.toThrow(/the pictures of data.train have changed/);
    expect(await train(ownDetector({ seed: 2 }), data, { ...options, imageSize: [32, 32] })).toMatchObject({ history });
  });

  test('layers and pictures that draw random numbers are no change', async () => {
    const options = { ...brief, epochs: 1, compile: false, folder: temporaryFolder(), resume: true };
    let reads = 0;
    const readPixels = () => ({ width: 80, height: 64, data: new Uint8Array(80 * 64 * 3).fill(++reads) });
    const run = () =>
      train(ownDetector({ middle: randomLayers() }), { ...data, train: [{ ...data.train[0], readPixels }] }, options);
    const { history } = await run();
    expect(await run()).toMatchObject({ history });
  });

  test('picture files may move, or be read by the caller, but not change', async () => {
    const [first, moved] = [temporaryFolder(), temporaryFolder()];
    cpSync(fixture('datasets/plain'), first, { recursive: true });
    cpSync(first, moved, { recursive: true });
    const options = { ...brief, epochs: 1, folder: temporaryFolder(), resume: true };
    const run = (given) =>
      train(createModel({ base: 'tiny', width: 0.02, classes: 3 }), given, { ...options, compile: false });
    const { history } = await run(await loadDataset(first));
    const again = await loadDataset(moved);
    const ownReader = again.train.map((sample) => ({ ...sample, readPixels: () => sample.readPixels() }));
    for (const given of [again, { ...again, train: ownReader }]) expect(await run(given)).toMatchObject({ history });

    const { path, width, height } = again.val[0];
    await writeImage(path, { width, height, data: new Uint8Array(width * height * 3).fill(7) });
    await expect(run(await loadDataset(moved))).rejects.toThrow(/the pictures of data.val have changed/);
  });

  test('weights that overflow in the last step of an epoch are not stored', async () => {
    const folder = temporaryFolder();
    const options = { ...brief, folder, batchSize: 12, optimizer: 'sgd', learningRate: 1e39, warmupEpochs: 0 };
    await expect(train(leastDetector(), data, options)).rejects.toThrow(/is no longer finite/);
    expect(readdirSync(folder).sort()).toEqual(['settings.json']);
  });

  test('a folder is never taken from another run, or resumed with something else', async () => {
    const folder = temporaryFolder();
    await interrupted(leastDetector(), { ...brief, folder }, 4);
    const again = (options, model = leastDetector(), given = data) =>
      train(model, given, { ...brief, folder, resume: true, ...options });
    await expect(again({ resume: false })).rejects.toThrow(/holds an earlier run/);
    await expect(again({ folder: temporaryFolder({ 'notes.txt': '' }) })).rejects.toThrow(/holds other files/);
    await expect(again({ augment: { flip: 0 } })).rejects.toThrow(/settings.augment.flip was 0.5, and is now 0/);
    await expect(again({}, leastDetector({ filters: 9 }))).rejects.toThrow(/filters was 8, and is now 9/);
    await expect(again({}, undefined, rectangleData(12, 5))).rejects.toThrow(/data.train was/);
    await again({ onStep: () => expect(again()).rejects.toThrow(/another run is at work/) });
    truncateSync(join(folder, 'checkpoint.safetensors'), 20_000);
    await expect(again()).rejects.toThrow(/checkpoint.safetensors: cannot be resumed \(it is truncated/);
  });
});
