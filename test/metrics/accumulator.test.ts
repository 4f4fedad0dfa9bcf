import fc from 'fast-check';
import { evaluateCoco, formatMetrics, MetricsAccumulator, toCocoResults } from 'tfjs-detection-layers/metrics';
import { describe, expect, test } from 'vitest';
import { Random } from '../../src/support/random.js';
import { accumulate, mapBoxes, randomImages } from '../support/metric-problems.js';

const forAnyImages = (check) =>
  fc.assert(
    fc.property(fc.nat(), (seed) => void check(randomImages(seed), new Random(seed))),
    { numRuns: 20 },
  );
const precisions = ({ map50, map50To95, perClass, stats, voc }) => [
  map50,
  map50To95,
  perClass.map((row) => row.ap50To95),
  stats,
  voc,
];
const at = (x, classId, score) => ({ box: [x, 0, x + 10, 10], classId, score });

describe.each(['coco', 'voc', 'yolov7'])('under the %s protocol', (protocol) => {
  const score = (images, options) => accumulate(images, { protocol, ...options }).compute();

  test('merging, also of a copy from a worker, equals one pass', () =>
    forAnyImages((images, random) => {
      const tied = mapBoxes(images, (item) => ({ ...item, score: Math.round(4 * item.score) / 4 }));
      const cut = random.index(images.length);
      const [first, second] = [tied.slice(cut), tied.slice(0, cut)].map((part) => accumulate(part, { protocol }));
      expect(first.merge(structuredClone(second)).compute()).toEqual(score(tied));
    }));

  test('with distinct scores, the order of images and detections changes nothing', () =>
    forAnyImages((images, random) => {
      const shuffled = random
        .shuffled(images)
        .map((image) => ({ ...image, id: undefined, detections: random.shuffled(image.detections) }));
      expect(score(shuffled)).toEqual(score(images));
    }));

  test('a monotone change of scores leaves AP alone', () =>
    forAnyImages((images) => {
      expect(precisions(score(mapBoxes(images, (item) => ({ ...item, score: 5 * item.score ** 3 - 2 }))))).toEqual(
        precisions(score(images)),
      );
    }));

  test('a perfect detector scores 1', () =>
    forAnyImages((images, random) => {
      const result = score(
        images.map((image) => ({
          ...image,
          detections: image.labels.map((label) => ({ ...label, score: random.uniform(0.3, 1) })),
        })),
      );
      for (const value of [result.map50, result.map50To95, result.f1, result.breakEven.value])
        expect(value).toBeCloseTo(1, 12);
      expect(result.counting.map((row) => row.meanAbsoluteError)).toEqual([0, 0, 0]);
      expect(result.confusionMatrix.every((row, i) => row.every((count, j) => i === j || count === 0))).toBe(true);
    }));

  test('every box format, in pixels or normalised, gives the same result', () =>
    forAnyImages((images) => {
      const formats = {
        xyxy: (box) => box,
        xywh: ([a, b, c, d]) => [a, b, c - a, d - b],
        cxcywh: ([a, b, c, d]) => [(a + c) / 2, (b + d) / 2, c - a, d - b],
      };
      const expected = score(images);
      for (const [boxFormat, convert] of Object.entries(formats)) {
        const normalized = boxFormat !== 'xywh';
        const converted = mapBoxes(images, (item) => ({
          ...item,
          box: Float32Array.from(convert(item.box), (value) => value / (normalized ? 256 : 1)),
        }));
        expect(score(converted, { boxFormat, normalized })).toEqual(expected);
      }
    }));

  test('a difficult label is neither missed nor the cause of a false positive', () => {
    const labels = [at(0, 0), { ...at(20, 0), difficult: true }, { ...at(40, 0), difficult: true }];
    const result = score([{ labels, detections: [at(20, 0, 0.9), at(20, 0, 0.8), at(0, 0, 0.7)] }]);
    expect([result.map50, result.perClass[0].labels]).toEqual([expect.closeTo(1, 12), 1]);
  });

  test.each([
    ['no images', []],
    ['no boxes', [{ labels: [], detections: [] }]],
    ['no labels', [{ labels: [], detections: [at(0, 1, 0.5)] }]],
    ['no detections', [{ labels: [at(0, 1)], detections: [] }]],
  ])('%s gives zeros, and survives JSON', (_, images) => {
    const result = score(images);
    expect(result).toMatchObject({ protocol, map50: 0, map50To95: 0, f1: 0, breakEven: { value: 0 } });
    // JSON would turn a NaN into null.
    expect(JSON.parse(JSON.stringify(result))).toEqual(result);
    expect(formatMetrics(result)).not.toMatch(/NaN|undefined/);
  });
});

test('F1, the break-even point and the counts of a worked example', () => {
  const result = accumulate([
    {
      labels: [at(0, 0), at(20, 0), at(40, 0)],
      detections: [at(0, 0, 0.9), at(100, 0, 0.8), at(20, 0, 0.7), at(120, 0, 0.6), at(140, 0, 0.2)],
    },
    { labels: [at(0, 0)], detections: [] },
  ]).compute();
  expect(result).toMatchObject({ precision: 2 / 3, recall: 0.5, f1: expect.closeTo(4 / 7, 12), confidence: 600 / 999 });
  expect(result.breakEven).toEqual({ value: 0.5, confidence: 599 / 999 });
  expect(result.counting[0]).toMatchObject({
    labelled: 4,
    detected: 4,
    meanError: 0,
    meanAbsoluteError: 1,
    rootMeanSquareError: 1,
  });
  expect(formatMetrics(result).split('\n').slice(1, 4)).toEqual([
    '  labels       P       R      F1    AP50    AP75 AP50:95  class',
    '       4   0.667   0.500   0.571   0.422   0.422   0.422  all',
    '       4   0.667   0.500   0.571   0.422   0.422   0.422  0',
  ]);
});

test('detections exported as COCO results score as they did before', () => {
  const images = randomImages(1);
  const categoryIds = [3, 7, 90];
  const groundTruth = {
    images,
    categories: categoryIds.map((id, name) => ({ id, name: String(name) })),
    annotations: images.flatMap(({ id, labels }) => toCocoResults(id, labels, categoryIds)),
  };
  const results = images.flatMap(({ id, detections }) => toCocoResults(id, detections, categoryIds));
  expect(evaluateCoco(groundTruth, results)).toEqual(accumulate(images).compute());
});

describe('bad input is an error that names the item', () => {
  const update = (image, options) => () => accumulate([{ id: 'a.jpg', labels: [], detections: [], ...image }], options);
  const coco = (result) => () =>
    evaluateCoco({ images: [{ id: 1 }], categories: [{ id: 5 }], annotations: [] }, [
      { image_id: 1, category_id: 5, bbox: [0, 0, 1, 1], score: 1, ...result },
    ]);

  test.each([
    [
      update({ labels: [at(0, 0), at(NaN, 0)] }),
      'Image "a.jpg", label 1: the box must be four finite numbers, but is [NaN, 0, NaN, 10].',
    ],
    [update({ detections: [at(0, 0, NaN)] }), 'detection 0: the score must be a finite number'],
    [
      update({ detections: [{ ...at(0, 0, 1), box: [5, 0, 4, 1] }] }),
      'detection 0: the xyxy box [5, 0, 4, 1] is inverted',
    ],
    [update({ labels: [at(0, 3)] }), 'label 0: the class id must be from 0 to 2, but is 3'],
    [update({}, { normalized: true }), 'normalised boxes need its width and height'],
    [coco({ image_id: 2 }), 'results[0]: the ground truth has no image with the id 2'],
    [coco({ image_id: '1' }), 'no image with the id "1"'],
    [coco({ category_id: 0 }), 'results[0]: the ground truth has no category with the id 0'],
    [coco({ bbox: [0, 0, -1, 1] }), 'Image 1, detection 0: the xywh box [0, 0, -1, 1] is inverted'],
    [() => evaluateCoco('{}', []), 'must be parsed JSON'],
    [() => accumulate(randomImages(1)).merge(accumulate(randomImages(2))), 'Image 0 was added twice'],
    [() => accumulate([]).merge(accumulate([], { classes: 2 })), 'Cannot merge results for the classes'],
    [() => new MetricsAccumulator({ classes: 1, vocIouThreshold: 0.3 }), 'vocIouThreshold needs the voc protocol'],
    [() => toCocoResults(7, [at(0, 1, 1)], [4]), 'Image 7, detection 0: class 1 has no category id'],
  ])('%#: $1', (action, message) => expect(action).toThrow(message));
});
