import fc from 'fast-check';
import { expect, test } from 'vitest';
import { byFallingScore, radixSorter } from '../../src/metrics/score-order.js';

test('the radix sort equals the comparison sort, with ties, signed zeros and negative scores', () => {
  const score = fc.oneof(
    fc.double({ noNaN: true, noDefaultInfinity: true }),
    fc.constantFrom(0, -0, 0.5, 0.5 + 2 ** -53, -1),
  );
  const sort = radixSorter(200);
  fc.assert(
    fc.property(
      fc.array(fc.tuple(score, fc.oneof(fc.constant(0), fc.integer())), { maxLength: 200, size: 'max' }),
      (rows) => {
        const list = {
          scores: Float64Array.from(rows, (row) => row[0]),
          orders: Int32Array.from(rows, (row) => row[1]),
        };
        expect([...sort(list)]).toEqual(byFallingScore(list));
      },
    ),
  );
});
