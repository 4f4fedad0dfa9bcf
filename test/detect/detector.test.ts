import * as tf from '@tensorflow/tfjs';
import { attentionMaps, createDetector, evaluate, gradCam } from 'tfjs-detection-layers';
import { expect, test } from 'vitest';
import { ALL_BACKENDS, describeBackends, FAST_BACKEND } from '../support/backends.js';
import { calibrate } from '../support/compiling.js';
import { expectSameDetections } from '../support/detections.js';
import { inFreshProcess } from '../support/fresh-process.js';
import { rectangleSample } from '../support/scenes.js';
import { smallDetector } from '../support/small-detector.js';
import { expectNoLeak, randomTensor, scrambleWeights } from '../support/tensors.js';

const noise = async (width, height, seed = 1) => {
  const values = randomTensor([height, width, 3], seed, 0, 255);
  return { width, height, data: Uint8Array.from(await values.data().finally(() => values.dispose())) };
};
const untrained = () => calibrate(smallDetector(), [2, 64, 64, 3]);
const options = { imageSize: [64, 96], maxDetections: 20 };

async function detectOnce(model, image, settings) {
  const detector = await createDetector(model, settings);
  return detector.detect(image).finally(() => detector.dispose());
}

describeBackends(ALL_BACKENDS, (backend) => {
  test.each([options, { imageSize: 192, scoreThreshold: 0.001, multiLabel: true, maxDetections: 20 }])(
    'with %j, the compiled detector finds what op-by-op execution on cpu does',
    async (settings) => {
      const image = await noise(150, 80);
      await tf.setBackend('cpu');
      const expected = await detectOnce(untrained(), image, { ...settings, compile: false }).finally(() =>
        tf.setBackend(backend),
      );
      const model = untrained();
      await expectNoLeak(async () => expectSameDetections(await detectOnce(model, image, settings), expected));
      expect(expected.every(({ box }) => box[0] >= 0 && box[1] >= 0 && box[2] <= 150 && box[3] <= 80)).toBe(true);
    },
  );

  test('overlapping calls of several shapes, and changed weights, give what single calls do', async () => {
    const model = untrained();
    const settings = { ...options, minimalRectangle: true };
    const detector = await createDetector(model, settings);
    const images = await Promise.all([16, 32, 48, 64, 16].map((height, seed) => noise(96, height, seed)));
    for (const seed of [1, 2]) {
      scrambleWeights(model.getLayer('coarse'), seed);
      const found = await Promise.all(images.map((image) => detector.detect(image)));
      for (const [index, image] of images.entries())
        expectSameDetections(found[index], await detectOnce(model, image, { ...settings, compile: false }));
      expect(detector.fallbackReason).toBeUndefined();
    }
    detector.dispose();
    await expect(detector.detect(images[0])).rejects.toThrow('disposed');
  });

  test('evaluate gives the same figures at any batch size', async () => {
    const model = untrained();
    const samples = [1, 2, 3, 4, 5].map((seed) => ({
      ...rectangleSample(seed),
      readPixels: () => noise(64, 64, seed),
    }));
    const [one, three] = [
      await evaluate(model, samples, { imageSize: 64, batchSize: 1 }),
      await evaluate(model, samples, { imageSize: 64, batchSize: 3 }),
    ];
    expect(one.map50).toBeGreaterThan(0);
    expect([three.images, three.map50To95]).toEqual([5, expect.closeTo(one.map50To95, 6)]);
  });
});

test("a canvas's RGBA is read as RGB, and other data is refused", async () => {
  const detector = await createDetector(untrained(), options);
  const image = await noise(40, 30);
  const data = Uint8ClampedArray.from({ length: 40 * 30 * 4 }, (_, i) =>
    i % 4 === 3 ? 255 : image.data[(i >> 2) * 3 + (i % 4)],
  );
  expect(await detector.detect({ ...image, data })).toEqual(await detector.detect(image));
  await expect(detector.detect({ ...image, width: 41 })).rejects.toThrow(/3 \(RGB\) or 4 \(RGBA\) bytes a pixel/);
  await expect(detector.detect({ ...image, data: Float32Array.from(image.data) })).rejects.toThrow(/bytes a pixel/);
});

test('a class filter keeps its classes alone, and must name classes that exist', async () => {
  const found = await detectOnce(untrained(), await noise(96, 64), { ...options, scoreThreshold: 0, classIds: [1] });
  expect(new Set(found.map(({ classId }) => classId))).toEqual(new Set([1]));
  await expect(createDetector(untrained(), { classIds: [2] })).rejects.toThrow('a class id from 0 to 1');
});

describeBackends([FAST_BACKEND], (backend) => {
  test('a timer gets a turn after each batch, and a signal ends the work', async () => {
    const model = untrained();
    const detector = await createDetector(model, { imageSize: 64 });
    const image = await noise(900, 900);
    const samples = Array(200).fill(rectangleSample(1));
    await detector.detect([image, image]);
    for (const work of [
      (signal) => detector.detect(image, { tiles: true, signal }),
      (signal) => detector.detect(Array(200).fill(image), { signal }),
      (signal) => evaluate(model, samples, { imageSize: 64, batchSize: 1, compile: false, signal }),
    ]) {
      const control = new AbortController();
      let ticks = 0;
      const timer = setInterval(() => ++ticks === 3 && control.abort(new Error('enough')));
      await expectNoLeak(() => expect(work(control.signal)).rejects.toThrow('enough'));
      clearInterval(timer);
    }
    expect(await detector.detect(image)).toBeInstanceOf(Array);
  });

  test('a weight that is not finite is named, also where nothing is compiled', async () => {
    const model = untrained();
    const image = await noise(64, 64);
    const earlier = await createDetector(model, { imageSize: 64, compile: false });
    const [weight] = model.getLayer('d').weights;
    weight.write(tf.fill(weight.shape, NaN));
    for (const work of [
      () => earlier.detect(image),
      () => createDetector(model, { minimalRectangle: true }),
      () => evaluate(model, [rectangleSample(1)], { compile: false }),
      () => gradCam(model, image),
      () => attentionMaps(model, image),
    ])
      await expect(work()).rejects.toThrow(`${weight.originalName} is not finite`);
  });

  test('with 1,000 classes, evaluation takes a small multiple of what the heads give', async () => {
    const { output, growth } = await inFreshProcess(`
      import * as tf from '@tensorflow/tfjs';
      import { connect, detectionHead, evaluate } from './src/index.ts';
      import { useBackend } from './src/node/index.ts';
      import { rectangleSample } from './test/support/scenes.ts';

      await useBackend('${backend}');
      const image = tf.input({ shape: [null, null, 3] });
      const head = detectionHead({ classes: 1000, stride: 8, anchors: [[10, 13], [16, 30], [33, 23]], seed: 1 });
      const model = tf.model({ inputs: image, outputs: connect(head, tf.layers.maxPooling2d({ poolSize: 8 }).apply(image)) });
      const options = { imageSize: 320, compile: false, scoreThreshold: 0 };
      await evaluate(model, [rectangleSample(1)], { ...options, imageSize: 32 });
      const before = process.resourceUsage().maxRSS;
      await evaluate(model, [rectangleSample(1)], options);
      console.log(JSON.stringify({ output: 4 * 40 * 40 * 3 * 1005, growth: 1024 * (process.resourceUsage().maxRSS - before) }));`);
    // The model's own ops take three times as much.
    expect(growth).toBeLessThan(7 * output);
  });
});
