import fc from 'fast-check';
import { expect, test } from 'vitest';
import { boxAround, iou } from '../../src/boxes/box.js';
import { nonMaxSuppression } from '../../src/boxes/nms.js';
import { range } from '../../src/support/numbers.js';
import { Random } from '../../src/support/random.js';
import { fixture } from '../support/needs.js';
import { largestDifference, readJson, readSafetensors } from '../support/tensors.js';

const stored = readSafetensors(fixture('postprocess/nms.safetensors'));

test.each(readJson(fixture('postprocess/nms.json')).cases)('$name matches PyTorch', (reference) => {
  const { data, shape } = stored[reference.input];
  const [, rows, fields] = shape;
  reference.counts.forEach((count, image) => {
    // The reference has objectness apart from the classes, and scores a lone class by objectness alone.
    const own = Float32Array.from(
      range(rows).flatMap((row) => {
        const start = (image * rows + row) * fields;
        const [x, y, width, height, objectness, ...classes] = data.subarray(start, start + fields);
        return [x, y, width, height, ...classes.map((score) => objectness * (classes.length === 1 ? 1 : score))];
      }),
    );
    const kept = nonMaxSuppression(own, fields - 5, {
      ...reference,
      classIds: reference.classes,
      classAgnostic: !!reference.classAgnostic,
    });
    expect(kept).toHaveLength(count);
    const flat = kept.flatMap(({ box, score, classId }) => [...box, score, classId]);
    expect(largestDifference(flat, stored[`${reference.name}/output/${image}`].data)).toBeLessThan(1e-4);
  });
});

test('scores fall, and no two boxes of a class overlap by more than the limit', () => {
  fc.assert(
    fc.property(
      fc.nat(),
      fc.double({ min: 0, max: 1, noNaN: true }),
      fc.boolean(),
      (seed, iouThreshold, multiLabel) => {
        const random = new Random(seed);
        const rows = Float32Array.from({ length: 40 * 6 }, () => random.uniform());
        const kept = nonMaxSuppression(rows, 2, { scoreThreshold: 0.1, iouThreshold, multiLabel, maxDetections: 300 });
        expect(kept.length).toBeGreaterThan(0);
        kept.forEach((a, i) => {
          const later = kept.slice(i + 1);
          expect(
            later.every((b) => b.score <= a.score && (b.classId !== a.classId || iou(a.box, b.box) <= iouThreshold)),
          ).toBe(true);
        });
      },
    ),
  );
});

/** Suppression as it is defined: every row and class is a candidate, and each meets every box that was kept. */
function plainSuppression(rows, classCount, settings) {
  const { scoreThreshold, iouThreshold, multiLabel, classAgnostic, classIds, maxDetections } = settings;
  const candidates = [];
  for (let row = 0; row < rows.length; row += 4 + classCount) {
    const scores = Array.from(rows.subarray(row + 4, row + 4 + classCount));
    scores.forEach((score, classId) => {
      if (!multiLabel && classId !== scores.indexOf(Math.max(...scores))) return;
      if (score > scoreThreshold && (classIds?.includes(classId) ?? true))
        candidates.push({ box: boxAround(...rows.subarray(row, row + 4)), score, classId });
    });
  }
  const across = classAgnostic ? iouThreshold : classAgnostic === false || multiLabel ? 1 : Math.max(iouThreshold, 0.7);
  const kept = [];
  for (const one of candidates.sort((a, b) => b.score - a.score)) {
    if (kept.every(({ box, classId }) => iou(box, one.box) <= (classId === one.classId ? iouThreshold : across)))
      kept.push(one);
  }
  return kept.slice(0, maxDetections);
}

test('suppression gives what its plain definition does, equal scores included', () => {
  const settings = fc.record({
    scoreThreshold: fc.constantFrom(0, 0.3),
    iouThreshold: fc.constantFrom(0, 0.45, 0.8, 1),
    multiLabel: fc.boolean(),
    classAgnostic: fc.constantFrom(undefined, true, false),
    classIds: fc.constantFrom(undefined, [2, 0]),
    maxDetections: fc.constantFrom(undefined, 1, 17),
  });
  fc.assert(
    fc.property(fc.nat(), settings, (seed, settings) => {
      const random = new Random(seed);
      const spread = random.uniform(5, 300);
      const rows = Float32Array.from({ length: 80 * 7 }, (_, at) => {
        if (at % 7 < 4) return Math.round(at % 7 < 2 ? random.uniform(-spread, spread) : random.uniform(4, 60));
        return (1 + random.index(4)) / 4;
      });
      expect(nonMaxSuppression(rows, 3, settings)).toEqual(plainSuppression(rows, 3, settings));
    }),
    { seed: 1, numRuns: 400 },
  );
});
