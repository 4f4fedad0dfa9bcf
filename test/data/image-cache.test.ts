import 'tfjs-detection-layers/node';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import sharp from 'sharp';
import { expect, onTestFinished, test, vi } from 'vitest';
import { ImageCache } from '../../src/data/image-cache.js';
import { PictureTasks } from '../../src/data/picture-tasks.js';
import { pixelsOfFile } from '../../src/node/image-files.js';
import { temporaryFolder } from '../support/folders.js';
import { rectangleSample } from '../support/scenes.js';

const frame = { width: 32, height: 32 };

function cacheOf(byteLimit, workers) {
  const tasks = new PictureTasks(workers);
  onTestFinished(() => tasks.close());
  return new ImageCache(frame, byteLimit, tasks);
}

test('a picture is decoded once if it fits the limit, and each time if not', async () => {
  const samples = [1, 2, 3].map((seed) => rectangleSample(seed));
  const reads = samples.map((sample) => vi.spyOn(sample, 'readPixels'));
  const cache = cacheOf(2.5 * 32 * 32 * 3, 0);
  await Promise.all([...samples, ...samples].map((sample) => cache.read(sample)));
  expect(reads.map((read) => read.mock.calls.length)).toEqual([1, 1, 2]);
});

test('a thread reduces a large, turned photo as a detector would, and names a file that it cannot read', async () => {
  const path = join(temporaryFolder(), 'photo.jpg');
  const { data, width, height } = rectangleSample(1, 960, 640).readPixels();
  await sharp(data, { raw: { width, height, channels: 3 } })
    .withMetadata({ orientation: 6 })
    .toFile(path);
  const sample = { path, width: height, height: width, objects: [], readPixels: pixelsOfFile(path) };

  const threaded = cacheOf(0, 2);
  const [actual, expected] = await Promise.all([threaded, cacheOf(0, 0)].map((cache) => cache.read(sample)));
  expect([actual.width, actual.height]).toEqual([21, 32]);
  const errors = Array.from(actual.data, (value, at) => Math.abs(value - expected.data[at]));
  expect(errors.reduce((a, b) => a + b) / errors.length).toBeLessThan(1);

  await expect(threaded.read({ ...sample, width, height })).rejects.toThrow(/photo.jpg: its labels are for 960×640/);
  rmSync(path);
  await expect(threaded.read(sample)).rejects.toThrow(/photo.jpg: cannot be read/);
});
