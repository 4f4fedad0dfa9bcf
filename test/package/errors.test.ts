import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as library from 'tfjs-detection-layers';
import * as metrics from 'tfjs-detection-layers/metrics';
import * as node from 'tfjs-detection-layers/node';
import { expect, onTestFinished, test, vi } from 'vitest';
import { describeBackends, FAST_BACKEND } from '../support/backends.js';
import { copyOf, temporaryFolder } from '../support/folders.js';
import { fixture } from '../support/needs.js';
import { leastDetector } from '../support/small-detector.js';
import { study } from '../support/small-study.js';

const { BackendError, DataError, DetectionError, FileError, OptionError } = library;
const CLASSES = [BackendError, DataError, FileError, OptionError];

/** Expects an error of that class and of no other, and gives it. */
async function expectError(action, ErrorClass, fields = {}) {
  const error = await (async () => action())().catch((thrown) => thrown);
  expect([Error, DetectionError, ...CLASSES].filter((each) => error instanceof each)).toEqual([
    Error,
    DetectionError,
    ErrorClass,
  ]);
  expect(error).toMatchObject({ name: ErrorClass.name, file: undefined, line: undefined, ...fields });
  return error;
}

test('every entry point exports the same classes', () => {
  for (const entry of [metrics, node])
    for (const ErrorClass of [DetectionError, ...CLASSES]) expect(entry[ErrorClass.name]).toBe(ErrorClass);
});

test('a wrong option is an OptionError', async () => {
  await expectError(() => library.ghostConv({ filters: 0 }), OptionError);
  await expectError(() => new metrics.MetricsAccumulator({ classes: 1, v5Metric: true }), OptionError);
  await expectError(() => node.loadDataset('.', { sead: 1 }), OptionError);
});

test("a dataset's faults are one DataError, with the file and the line of each", async () => {
  const folder = copyOf('datasets/plain');
  const { path } = (await node.loadDataset(folder)).train[0];
  const label = path.replace('images', 'labels').replace(/\.\w+$/, '.txt');
  const picture = join(folder, 'images/val/cut.png');
  writeFileSync(label, '0 0.5 0.5 0.1 0.1\n\n9 0.5 0.5 0.1 0.1\n0 x\n');
  writeFileSync(picture, 'no picture');
  const { errors } = await expectError(() => node.loadDataset(folder), DataError, { file: picture });
  expect(errors.map(({ name, file, line }) => [name, file, line])).toEqual([
    ['FileError', picture, undefined],
    ['DataError', label, 3],
    ['DataError', label, 4],
  ]);
});

test.each([
  ['data.yaml', 'names: [a]\ntrain: a\ntrain: b\n', 3],
  ['classes.txt', 'a\n\nb\n', 2],
  ['a.xml', '<annotation>\n<object>\n</annotation>', 3],
  ['a.json', '{ "images": [{}], "categories": [] }', undefined],
])('a fault in %s has its line, if there is one', async (name, content, line) => {
  const folder = temporaryFolder({ [name]: content });
  const error = await node.loadDataset(folder).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(DataError);
  expect([error, ...error.errors]).toContainEqual(expect.objectContaining({ file: join(folder, name), line }));
});

test('a file that is missing, damaged or cannot be written is a FileError', async () => {
  const folder = temporaryFolder({ 'best.pt': 'no model' });
  const [missing, file] = [join(folder, 'missing'), join(folder, 'best.pt')];
  for (const read of [node.loadModel, node.loadDataset, node.readImage])
    await expectError(() => read(missing), FileError, { file: missing });
  await expectError(() => node.loadModel(file), FileError, { file });
  await expectError(() => library.loadModel(new Uint8Array(9)), FileError);
  const inside = join(file, 'a.safetensors');
  await expectError(() => node.saveModel(leastDetector(), inside), FileError, { file: inside });
});

test('an optional package that does not load is a BackendError', async () => {
  vi.doMock('sharp', () => Promise.reject(new Error('not installed')));
  onTestFinished(() => vi.doUnmock('sharp'));
  await expectError(() => node.readImage('field.jpg'), BackendError);
});

test('instanceof holds across two copies of the package, and a subclass keeps its own meaning', async () => {
  vi.resetModules();
  const other = await import('tfjs-detection-layers/metrics');
  expect(other.DataError).not.toBe(DataError);
  await expectError(() => other.evaluateCoco({}, []), DataError);

  class Mine extends DataError {}
  const values = [new Mine(''), new DataError(''), new Error(''), { name: 'DataError' }, null];
  expect(values.map((value) => value instanceof Mine)).toEqual([true, false, false, false, false]);
  expect(values.map((value) => value instanceof other.DataError)).toEqual([true, true, false, false, false]);
});

describeBackends([FAST_BACKEND], () => {
  test("a study whose job fails throws that error's class and file", async () => {
    const folder = temporaryFolder({ 'narrow/seed-1/run/checkpoint.safetensors': 'cut' });
    cpSync(fixture('study-v1'), folder, { recursive: true, filter: (path) => !path.endsWith('result.json') });
    const file = join(folder, 'narrow/seed-1/run/checkpoint.safetensors');
    await expectError(() => study({ folder, job: 0 }), FileError, { file });
  });

  test('an error keeps its class and its file on the way from a worker thread', async () => {
    const [sample] = (await node.loadDataset(fixture('datasets/plain'))).train;
    const resized = { ...sample, width: sample.width + 1, objects: [{ box: [1, 1, 20, 20], classId: 0 }] };
    const options = { epochs: 1, imageSize: 32, workers: 1, compile: false };
    const run = () => library.train(leastDetector(), { train: [resized] }, options);
    expect((await expectError(run, DataError, { file: sample.path })).stack).toContain('picture-worker');
  });
});
