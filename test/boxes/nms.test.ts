import fc from 'fast-check';
import { expect, test } from 'vitest';
import { iou } from '../../src/boxes/box.js';
import { nonMaxSuppression } from '../../src/boxes/nms.js';
import { Random } from '../../src/support/random.js';
import { fixture } from '../support/needs.js';
import { largestDifference, readJson, readSafetensors } from '../support/tensors.js';

const stored = readSafetensors(fixture('postprocess/nms.safetensors'));

test.each(readJson(fixture('postprocess/nms.json')).cases)('$name matches PyTorch', (reference) => {
  const { data, shape } = stored[reference.input];
  const [, rows, fields] = shape;
  reference.counts.forEach((count, image) => {
    const own = data.subarray(image * rows * fields, (image + 1) * rows * fields);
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
        const rows = Float32Array.from({ length: 40 * 7 }, () => random.uniform());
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
