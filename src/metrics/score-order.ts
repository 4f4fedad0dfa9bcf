// Both functions order detections by falling score, then by rising order, then as given.
import type { DetectionList } from './records.js';

type Scored = Pick<DetectionList, 'scores' | 'orders'>;

/** The indices of the scores over `above`. */
export function byFallingScore({ scores, orders }: Scored, above = -Infinity): number[] {
  const indices: number[] = [];
  for (let index = 0; index < scores.length; index++) if (scores[index] > above) indices.push(index);
  // Returns integers, since V8 would allocate a number on the heap for each fractional difference.
  return indices.sort((a, b) => (scores[a] === scores[b] ? orders[a] - orders[b] : scores[a] < scores[b] ? 1 : -1));
}

const DIGIT_BITS = 11;
const DIGITS = 1 << DIGIT_BITS;

/** Makes a radix sort for lists of up to `capacity`, which takes linear time. Each result lasts until the next call. */
export function radixSorter(capacity: number): (list: Scored) => Uint32Array {
  let [indices, spare] = [new Uint32Array(capacity), new Uint32Array(capacity)];
  const keys = new Uint32Array(capacity);
  const starts = new Uint32Array(DIGITS + 1);
  const bits = new DataView(new ArrayBuffer(8));

  function sortByKeys(count: number): void {
    for (let shift = 0; shift < 32; shift += DIGIT_BITS) {
      starts.fill(0);
      for (let index = 0; index < count; index++) starts[((keys[index] >>> shift) % DIGITS) + 1]++;
      if (starts.includes(count)) continue;
      for (let digit = 1; digit < DIGITS; digit++) starts[digit] += starts[digit - 1];
      for (let at = 0; at < count; at++) spare[starts[(keys[indices[at]] >>> shift) % DIGITS]++] = indices[at];
      [indices, spare] = [spare, indices];
    }
  }

  return ({ scores, orders }) => {
    const count = scores.length;
    for (let index = 0; index < count; index++) {
      indices[index] = index;
      keys[index] = orders[index] ^ (1 << 31);
    }
    sortByKeys(count);
    for (const byteOffset of [4, 0]) {
      for (let index = 0; index < count; index++) {
        // A float's bits rise with its size. Flipping all but the sign of those from 0 up puts the largest first.
        bits.setFloat64(0, scores[index] + 0);
        keys[index] = bits.getInt32(byteOffset) ^ (scores[index] < 0 ? 0 : byteOffset === 0 ? 0x7fffffff : -1);
      }
      sortByKeys(count);
    }
    return indices.subarray(0, count);
  };
}
