import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import {
  attentionMaps,
  cbam,
  coordAttention,
  createDetector,
  fusionWeights,
  gradCam,
  ltcbYolov7,
} from 'tfjs-detection-layers';
import { readImage, writeImage } from 'tfjs-detection-layers/node';
import { expect, test } from 'vitest';
import { describeBackends } from '../support/backends.js';
import { calibrate } from '../support/compiling.js';
import { temporaryFolder } from '../support/folders.js';
import { rectangleSample } from '../support/scenes.js';
import { smallDetector } from '../support/small-detector.js';
import { expectNoLeak, largestDifference } from '../support/tensors.js';

const image = rectangleSample(1, 64, 32).readPixels();
const imageSize = 64;

test.each([
  [
    cbam,
    [
      [1, 1, 24],
      [8, 8, 1],
    ],
  ],
  [
    coordAttention,
    [
      [8, 1, 24],
      [1, 8, 24],
    ],
  ],
])('the gates of attention %# are those that it applied', async (create, shapes) => {
  const model = calibrate(smallDetector(create({ name: 'middle' })), [2, 64, 64, 3]);
  const square = rectangleSample(1).readPixels();
  let maps;
  await expectNoLeak(async () => (maps = await attentionMaps(model, square, { imageSize })));
  expect(maps).toMatchObject([
    { layer: 'middle', map: { width: 64, height: 64 }, gates: shapes.map((shape) => ({ shape })) },
  ]);

  const { input, output } = model.getLayer('middle');
  const [before, after] = tf
    .model({ inputs: model.inputs, outputs: [input, output] })
    .predict(tf.div(tf.tensor(square.data, [1, 64, 64, 3]), 255));
  const applied = maps[0].gates.map(({ shape, values }) => tf.tensor(values, shape)).reduce((a, b) => tf.mul(a, b));
  expect(largestDifference(await tf.mul(before, applied).data(), await after.data())).toBeLessThan(1e-5);
  expect(maps[0].map.values[0]).toBeCloseTo((await tf.mean(applied, 2).data())[0], 5);
});

test('fusion weights are the shares that the inputs get', async () => {
  const model = ltcbYolov7({ classes: 2, width: 0.02 });
  model.getLayer('up3_fusion').weights[0].write(tf.tensor([3, -1]));
  const fusions = await fusionWeights(model);
  expect(fusions.map(({ layer, shares }) => [layer, shares.map((share) => share.toFixed(2)).join(' ')])).toEqual([
    ['up4_fusion', '0.50 0.50'],
    ['up3_fusion', '1.00 0.00'],
    ['down4_transition', '0.33 0.33 0.33'],
    ['down5_transition', '0.33 0.33 0.33'],
  ]);
});

test('lists, tensors, options of one call and scans give what plain calls give', async () => {
  const model = calibrate(smallDetector(), [2, 64, 64, 3]);
  const detector = await createDetector(model, { imageSize: 32, scoreThreshold: 0, batchSize: 2 });
  const images = [image, rectangleSample(2, 20, 50).readPixels(), rectangleSample(3, 64, 32).readPixels()];
  const expected = await Promise.all(images.map((one) => detector.detect(one)));
  const bytes = tf.tensor(image.data, [32, 64, 3], 'int32');
  const sources = [bytes, tf.cast(bytes, 'float32'), tf.div(tf.cast(bytes, 'float32'), 255)];
  const batch = tf.stack([bytes, bytes]);
  await expectNoLeak(async () => {
    for (const source of sources) expect(await detector.detect(source)).toEqual(expected[0]);
  });
  expect(await detector.detect(images)).toEqual(expected);
  expect([await detector.detect(batch), await detector.detect([])]).toEqual([[expected[0], expected[0]], []]);
  await expect(detector.detect(tf.sub(sources[2], 0.5))).rejects.toThrow('Do not normalise it');

  const own = {
    scoreThreshold: expected[0][9].score,
    iouThreshold: 0.1,
    classAgnostic: true,
    classIds: [expected[0][0].classId],
  };
  const narrow = await (await createDetector(model, { imageSize: 32, ...own })).detect(image);
  expect(narrow.length).toBeGreaterThan(0);
  expect([await detector.detect(image, own), (await detector.scan(image)).select(own)]).toEqual([narrow, narrow]);
});

test('a written picture has its heat map and its boxes', async () => {
  const path = join(temporaryFolder(), 'out', 'a.PNG');
  const black = { width: 200, height: 100, data: new Uint8Array(60_000) };
  const detections = [{ box: [20, 40, 80, 90], classId: 0, label: '<b>&', score: 0.5 }];
  await writeImage(path, black, {
    detections,
    fontSize: 32,
    heatMap: { width: 2, height: 1, values: Float32Array.of(0, 1) },
  });
  const { data } = await readImage(path);
  const at = (x, y) => [...data.subarray(3 * (200 * y + x), 3 * (200 * y + x + 1))];
  expect(at(20, 70)).toEqual([86, 180, 233]);
  expect([at(5, 95)[0] < 20, at(195, 95)[0] > 150]).toEqual([true, true]);
});

describeBackends(['wasm', 'tensorflow', 'webgpu'], (backend) => {
  test('Grad-CAM covers the picture without its padding, agrees with cpu, and leaks nothing', async () => {
    const options = { imageSize, classId: 1, layer: 'b', elementwise: true };
    await tf.setBackend('cpu');
    const expected = await gradCam(calibrate(smallDetector(), [2, 64, 64, 3]), image, options).finally(() =>
      tf.setBackend(backend),
    );
    const model = calibrate(smallDetector(), [2, 64, 64, 3]);
    await expectNoLeak(async () => {
      const { width, height, values } = await gradCam(model, image, options);
      expect([width, height, Math.max(...values)]).toEqual([64, 32, 1]);
      expect(largestDifference(values, expected.values)).toBeLessThan(1e-3);
      await expect(
        gradCam(model, image, { imageSize, detection: { box: [0, 0, 0.1, 30], classId: 0 } }),
      ).rejects.toThrow('no such box');
      const detection = { box: [0, 0, 9, 9], classId: 99 };
      await expect(gradCam(model, image, { detection })).rejects.toThrow("the detection's classId must be");
    });
  });
});
