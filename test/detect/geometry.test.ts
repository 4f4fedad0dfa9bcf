import { join } from 'node:path';
import fc from 'fast-check';
import sharp from 'sharp';
import { countByClass, createDetector, evaluate, train } from 'tfjs-detection-layers';
import { expect, test } from 'vitest';
import { iou } from '../../src/boxes/box.js';
import { pixelsOfFile } from '../../src/node/image-files.js';
import { Random } from '../../src/support/random.js';
import { describeBackends, FAST_BACKEND } from '../support/backends.js';
import { temporaryFolder } from '../support/folders.js';
import { perfectDetector, photoOf, sampleOf, squares } from '../support/perfect-detector.js';
import { largestDifference } from '../support/tensors.js';

function expectEachOnce(found, boxes) {
  expect(found).toHaveLength(boxes.length);
  for (const box of boxes) {
    const nearest = found.reduce((a, b) => (iou(b.box, box) > iou(a.box, box) ? b : a));
    expect(largestDifference(nearest.box, box), `${box} came back as ${nearest.box}`).toBeLessThanOrEqual(0.5);
  }
}

async function detect(image, { tiles, ...options }) {
  const model = perfectDetector();
  const detector = await createDetector(model, options);
  return detector.detect(image, { tiles }).finally(() => (detector.dispose(), model.dispose()));
}

/** Rectangles of very different sizes, which a view whose pixel is `pixel` wide can still measure and tell apart. */
function scatter(width, height, pixel, random) {
  const [least, gap] = [4, 3].map((pixels) => Math.ceil(pixels * Math.max(1, pixel)));
  const boxes = [];
  for (let attempt = 0; attempt < 40; attempt++) {
    const [[left, right], [top, bottom]] = [width, height].map((side) => {
      const length = Math.min(side, least + Math.floor(random.uniform() ** 3 * side * 0.7));
      const start = random.index(side - length + 1);
      return [start, start + length];
    });
    const isApart = ([l, t, r, b]) => left >= r + gap || l >= right + gap || top >= b + gap || t >= bottom + gap;
    if (boxes.every(isApart)) boxes.push([left, top, right, bottom]);
  }
  return boxes;
}

const frameSide = fc.integer({ min: 2, max: 6 }).map((cells) => 32 * cells);
const tiling = fc.record({
  size: fc.tuple(fc.integer({ min: 60, max: 500 }), fc.integer({ min: 60, max: 500 })),
  overlap: fc.constantFrom(0, 0.05, 0.1, 0.3, 0.6),
  wholeImage: fc.boolean(),
});

describeBackends([FAST_BACKEND], () => {
  test('for any photo size, input size and tiling, each object comes back once, within half a pixel', async () => {
    const photoSide = fc.integer({ min: 150, max: 900 });
    const options = fc.record({
      imageSize: fc.tuple(frameSide, frameSide),
      minimalRectangle: fc.boolean(),
      allowUpscale: fc.boolean(),
      tiles: fc.option(tiling, { nil: false, freq: 4 }),
    });
    await fc.assert(
      fc.asyncProperty(photoSide, photoSide, options, fc.nat(), async (width, height, options, seed) => {
        const { imageSize, tiles } = options;
        const coarsest = !tiles || tiles.wholeImage ? [height, width] : tiles.size;
        const pixel = Math.max(coarsest[0] / imageSize[0], coarsest[1] / imageSize[1]);
        const boxes = scatter(width, height, pixel, new Random(seed));
        expectEachOnce(await detect(photoOf(width, height, boxes), options), boxes);
      }),
      { seed: 1, numRuns: 60 },
    );
  });

  test.each([0.3, 0])('100 squares in tiles with overlap %d are 100 whole boxes', async (overlap) => {
    const boxes = squares(10, 10, 127, 40, 9);
    expectEachOnce(await detect(photoOf(1280, 1280, boxes), { imageSize: 320, tiles: { overlap } }), boxes);
  });

  test('an odd padding moves no box, in detection, evaluation or training', async () => {
    const boxes = squares(5, 3, 700, 110, 205);
    const sample = sampleOf(3840, 2180, boxes);
    expectEachOnce(await detect(sample.readPixels(), { imageSize: 192 }), boxes);
    expect((await evaluate(perfectDetector(), [sample], { imageSize: 192 })).map50To95).toBe(1);

    // Training reduces a large JPEG as it decodes it.
    const path = join(temporaryFolder(), 'photo.jpg');
    const raw = { width: 3847, height: 2183, channels: 3 };
    const corner = [[3500, 1900, 3740, 2140]];
    const { data } = photoOf(raw.width, raw.height, corner);
    await sharp(data, { raw }).jpeg({ quality: 100, chromaSubsampling: '4:4:4' }).toFile(path);
    const file = { ...sampleOf(raw.width, raw.height, corner), readPixels: pixelsOfFile(path) };
    const options = { epochs: 1, batchSize: 1, imageSize: 192, learningRate: 1e-12, anchors: 'keep' };
    const { metrics } = await train(perfectDetector(), { train: [sample], val: [sample, file] }, options);
    expect(metrics.map50To95).toBe(1);
  });

  test('2,000 objects in one image are all counted and scored, and the result names its limits', async () => {
    const sample = sampleOf(640, 512, squares(50, 40, 12, 8));
    const imageSize = [512, 640];
    expect(countByClass(await detect(sample.readPixels(), { imageSize }))).toEqual({ 0: 2000 });

    const perfect = { map50: 1, map50To95: 1, maxDetections: 6000, counting: [{ labelled: 2000, detected: 2000 }] };
    const model = perfectDetector();
    const evaluation = await evaluate(model, [sample], { imageSize });
    expect(evaluation).toMatchObject({ ...perfect, maxDetectionsPerClass: 4000, recall: 1 });
    expect(evaluation.stats[8]).toBe(1);
    const strict = await evaluate(model, [sample], { imageSize, maxDetectionsPerClass: 100 });
    expect(strict.map50).toBeCloseTo(6 / 101, 9);

    const options = { epochs: 1, batchSize: 1, imageSize, learningRate: 1e-12, anchors: 'keep', workers: 0 };
    const data = { train: [sampleOf(640, 512, [[100, 100, 300, 300]])], val: [sample] };
    expect((await train(model, data, options)).metrics).toMatchObject({ ...perfect, maxDetectionsPerClass: 4000 });
    const { metrics } = await train(model, data, { ...options, protocol: 'voc', maxDetections: 500 });
    expect(metrics).toMatchObject({ protocol: 'voc', maxDetections: 500, map50: 0.25 });
  });
});
