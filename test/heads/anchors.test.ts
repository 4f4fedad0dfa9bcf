import fc from 'fast-check';
import { createDetector } from 'tfjs-detection-layers';
import { expect, test } from 'vitest';
import { chooseAnchors } from '../../src/heads/anchor/anchors.js';
import { Random } from '../../src/support/random.js';
import { describeBackends, FAST_BACKEND } from '../support/backends.js';
import { rectangleSample } from '../support/scenes.js';
import { leastDetector } from '../support/small-detector.js';

// The coarse level comes first, to show that anchors go by stride and not by order.
const levels = [
  {
    stride: 16,
    priors: [
      [90, 90],
      [150, 150],
    ],
  },
  { stride: 8, priors: [[20, 20]] },
];
const choose = (sizes, policy) => chooseAnchors(levels, { sizes, minSide: 2, policy, loss: { anchorRatioLimit: 4 } });

test('anchors that fit 98% of the boxes are kept, and the rest are counted', () => {
  const { priors, warnings } = choose([...Array(98).fill([30, 30]), [300, 4], [300, 4], [1, 50]], 'check');
  expect(priors).toEqual(levels.map((level) => level.priors));
  expect(warnings).toEqual([expect.stringMatching(/^3 of 101 boxes fit no anchor/)]);
});

test('anchors that do not fit are refitted, unless they are to be kept', () => {
  const sizes = [
    [200, 4],
    [4, 120],
    [3, 3],
  ].flatMap((size) => Array(10).fill(size));
  expect(choose(sizes, 'check')).toEqual({
    priors: [
      [
        [4, 120],
        [200, 4],
      ],
      [[3, 3]],
    ],
    warnings: [expect.stringMatching(/Only 0 of 30 boxes.*refitted/)],
  });
  expect(choose(sizes, 'keep').priors[1]).toEqual([[20, 20]]);
});

test('fitted anchors cover any three clusters of boxes', () => {
  const centre = fc.tuple(fc.integer({ min: 4, max: 250 }), fc.integer({ min: 4, max: 250 }));
  fc.assert(
    fc.property(fc.array(centre, { minLength: 1, maxLength: 3 }), fc.nat(), (centres, seed) => {
      const random = new Random(seed);
      const sizes = centres.flatMap((sides) =>
        Array.from({ length: 10 }, () => sides.map((side) => side * random.uniform(0.9, 1.1))),
      );
      expect(choose(sizes, 'fit').warnings).toEqual([]);
    }),
    { numRuns: 30 },
  );
});

describeBackends([FAST_BACKEND, 'webgpu'], () => {
  test('new anchors take effect in a detector that exists', async () => {
    const model = leastDetector();
    const picture = rectangleSample(1).readPixels();
    const detector = await createDetector(model, { imageSize: 64, scoreThreshold: 0, iouThreshold: 1 });
    const before = await detector.detect(picture);
    model.layers.at(-1).anchors = [[7, 3]];
    const after = await detector.detect(picture);
    const inner = before.findIndex(({ box }) => box.every((edge) => edge > 0 && edge < 64));
    const sides = ({ box }) => [box[2] - box[0], box[3] - box[1]];
    expect(sides(after[inner])[0]).toBeCloseTo(sides(before[inner])[0] / 2, 4);
    expect(sides(after[inner])[1]).toBeCloseTo(sides(before[inner])[1] / 4, 4);
    detector.dispose();
  });
});
