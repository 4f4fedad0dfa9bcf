import fc from 'fast-check';
import { expect, test } from 'vitest';
import { chooseAnchors } from '../../src/heads/anchor/anchors.js';
import { Random } from '../../src/support/random.js';

const frame = { width: 320, height: 320 };
// The coarse level comes first, to show that anchors go by stride and not by order.
const levels = [
  {
    stride: 16,
    anchors: [
      [90, 90],
      [150, 150],
    ],
  },
  { stride: 8, anchors: [[20, 20]] },
];
const samplesOf = (sizes) =>
  sizes.map((size) => ({ width: 640, height: 640, objects: [{ box: [0, 0, ...size.map((side) => 2 * side)] }] }));
const choose = (sizes, anchors) =>
  chooseAnchors(samplesOf(sizes), levels, frame, { anchors, loss: { anchorRatioLimit: 4 } });

test('anchors that fit 98% of the boxes are kept, and the rest are counted', () => {
  const { anchors, warnings } = choose([...Array(98).fill([30, 30]), [300, 4], [300, 4], [1, 50]], 'check');
  expect(anchors).toEqual(levels.map((level) => level.anchors));
  expect(warnings).toEqual([expect.stringMatching(/^3 of 101 boxes fit no anchor/)]);
});

test('anchors that do not fit are refitted, unless they are to be kept', () => {
  const sizes = [
    [200, 4],
    [4, 120],
    [3, 3],
  ].flatMap((size) => Array(10).fill(size));
  expect(choose(sizes, 'check')).toEqual({
    anchors: [
      [
        [4, 120],
        [200, 4],
      ],
      [[3, 3]],
    ],
    warnings: [expect.stringMatching(/Only 0 of 30 boxes.*refitted/)],
  });
  expect(choose(sizes, 'keep').anchors[1]).toEqual([[20, 20]]);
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
