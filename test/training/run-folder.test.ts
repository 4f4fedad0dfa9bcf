import { cpSync, readdirSync, readFileSync, truncateSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { evaluate, historyToCsv, train } from 'tfjs-detection-layers';
import { loadModel, readImage } from 'tfjs-detection-layers/node';
import { expect, onTestFinished, test, vi } from 'vitest';
import { describeBackends, FAST_BACKEND } from '../support/backends.js';
import { temporaryFolder } from '../support/folders.js';
import { inFreshProcess } from '../support/fresh-process.js';
import { fixture } from '../support/needs.js';
import { rectangleData } from '../support/scenes.js';
import { leastDetector, smallDetector } from '../support/small-detector.js';
import { largestDifference, readJson } from '../support/tensors.js';

const data = rectangleData(12, 4);
const brief = { epochs: 4, imageSize: 32, batchSize: 4, seed: 1, workers: 0 };
const valuesOf = (model) => Promise.all(model.weights.map(async (weight) => [...(await weight.read().data())]));
const untimed = ({ history }) => history.map((report) => ({ ...report, seconds: 0, dataSeconds: 0 }));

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

  test('a full disk stops the run, and leaves the last good checkpoint', async () => {
    const folder = temporaryFolder();
    const handle = await open(fixture('checkpoint-v1/expected.json'));
    await handle.close();
    const checkpoint = () => readFileSync(join(folder, 'checkpoint.safetensors'));
    let good;
    const onEpoch = () => {
      good = checkpoint();
      vi.spyOn(Object.getPrototypeOf(handle), 'sync').mockRejectedValue(new Error('ENOSPC: no space left on device'));
    };
    onTestFinished(() => vi.restoreAllMocks());
    await expect(train(leastDetector(), data, { ...brief, folder, onEpoch })).rejects.toThrow(
      /cannot be written .*no space left/,
    );
    expect(checkpoint()).toEqual(good);
    expect(readdirSync(folder, { recursive: true }).filter((name) => name.endsWith('.tmp'))).toEqual([]);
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

  test('a checkpoint in format 1 resumes to the weights that it led to when it was written', async () => {
    const folder = temporaryFolder();
    cpSync(fixture('checkpoint-v1/checkpoint.safetensors'), join(folder, 'checkpoint.safetensors'));
    const model = leastDetector({ seed: 9 });
    const { history } = await train(model, data, { folder, resume: true, workers: 0 });
    const expected = readJson(fixture('checkpoint-v1/expected.json'));
    expect(history.slice(0, 2)).toEqual(expected.history);
    expect(largestDifference((await valuesOf(model)).flat(), expected.weights)).toBeLessThan(1e-4);
  });
});
