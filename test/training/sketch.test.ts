import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Random } from '../../src/support/random.js';
import { isClose, sketchOf } from '../../src/training/checkpoint/compare.js';

test('a sketch survives rounding, and shows a reordering', () => {
  fc.assert(
    fc.property(fc.nat(), fc.integer({ min: 20, max: 2000 }), (seed, length) => {
      const random = new Random(seed);
      const values = Array.from({ length }, () => random.normal(0, 1));
      const rounded = values.map((value) => value * (1 + random.uniform(-1e-5, 1e-5)));
      expect(isClose(sketchOf(values), sketchOf(rounded), 1e-4)).toBe(true);
      expect(isClose(sketchOf(values), sketchOf(random.shuffled(values)), 1e-4)).toBe(false);
    }),
  );
});
