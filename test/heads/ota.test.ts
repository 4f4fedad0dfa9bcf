import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { boxAround, iou } from '../../src/boxes/box.js';
import { findCandidates } from '../../src/heads/anchor/candidates.js';
import { assignByOta } from '../../src/heads/anchor/ota.js';
import { range } from '../../src/support/numbers.js';
import { Random } from '../../src/support/random.js';
import { anchorOutput } from '../support/anchor-outputs.js';
import { plainOta } from '../support/plain-ota.js';

vi.mock('../../src/boxes/box.js', { spy: true });

/** `scale` is the logits' size: at 0 all costs tie, and at 60 the class outweighs any overlap. */
function problem({ seed, boxes, classes, scale, size, snap = 1, largest = 60 }) {
  const random = new Random(seed);
  const heads = [8, 16, 32].map((stride) => {
    const [rows, columns, fields] = [size / stride, (2 * size) / stride, 5 + classes];
    const anchors = [
      [stride, 2 * stride],
      [2 * stride, stride],
    ];
    const logits = Float32Array.from(
      { length: rows * columns * 2 * fields },
      () => (scale * (random.index(9) - 4)) / 4,
    );
    return anchorOutput({ stride, anchors, classes, rows, columns, logits });
  });
  const draw = (min, max) => snap * Math.ceil(random.uniform(min, max) / snap);
  const targets = range(boxes).map((id) => ({
    id,
    classId: random.index(classes),
    box: boxAround(draw(0, 2 * size), draw(0, size), draw(1, largest), draw(1, largest)),
  }));
  return [heads, findCandidates(heads, 0, targets, 4), targets];
}

test('OTA assigns exactly as its plain definition does', () => {
  const options = fc.record({
    seed: fc.nat(),
    boxes: fc.integer({ min: 0, max: 30 }),
    classes: fc.constantFrom(1, 2, 7),
    scale: fc.constantFrom(0, 0.5, 3, 60, 900),
    size: fc.constantFrom(32, 64, 256),
    snap: fc.constantFrom(0.01, 1, 16),
  });
  fc.assert(
    fc.property(options, (chosen) => {
      const inputs = problem(chosen);
      expect(assignByOta(...inputs)).toEqual(plainOta(...inputs));
      vi.mocked(iou).mockClear();
    }),
    { numRuns: 150 },
  );
});

test('four times the boxes in one picture take about four times the comparisons', () => {
  const [few, many] = [250, 1000].map((boxes) => {
    vi.mocked(iou).mockClear();
    assignByOta(...problem({ seed: 1, boxes, classes: 2, scale: 1, size: 96, largest: 16 }));
    return vi.mocked(iou).mock.calls.length;
  });
  expect(few).toBeGreaterThan(250);
  expect(many / few).toBeLessThan(5);
});
