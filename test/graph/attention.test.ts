import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { c2psa, ops, profile } from 'tfjs-detection-layers';
import { expect, test } from 'vitest';
import { inputFeature } from '../../src/graph/primitives/sources.js';
import { currentTarget } from '../../src/targets/index.js';
import { ALL_BACKENDS, describeBackends } from '../support/backends.js';
import { small } from '../support/gradients.js';
import { expectClose, randomTensor } from '../support/tensors.js';

const dot = (a, b) => a.reduce((total, value, at) => total + value * b[at], 0);

/** The definition, in double precision, for one image's rows of query, key and value. */
function attend(rows, keyWidth) {
  return rows.flatMap((own) => {
    const scores = rows.map((other) => dot(own.slice(0, keyWidth), other.slice(keyWidth)) / Math.sqrt(keyWidth));
    const weights = scores.map((score) => Math.exp(score - Math.max(...scores)));
    const weighted = (value) => rows.reduce((total, row, at) => total + weights[at] * value(row), 0);
    return own.slice(2 * keyWidth).map((_, at) => weighted((row) => row[2 * keyWidth + at]) / weighted(() => 1));
  });
}

async function expectDefinition([batch, height, width], keyWidth, valueWidth, spread, precision, tolerance) {
  const input = inputFeature([batch, height, width, 2 * keyWidth + valueWidth]);
  const [q, k, v] = [keyWidth, keyWidth, valueWidth].map((size, part) => ops.slice(input, part * keyWidth, size));
  const executable = await currentTarget().compile({ input, outputs: [ops.attention(q, k, v)] }, precision);
  const x = randomTensor(input.sizes, 1, -spread, spread);
  const data = (await x.array()).flatMap((image) => attend(image.flat(), keyWidth));
  await expectClose(executable.run(x)[0], { shape: [batch, height, width, valueWidth], data }, '', tolerance);
  executable.dispose();
}

describeBackends(ALL_BACKENDS, (backend) => {
  // At the larger spread, the exponential of a score overflows.
  test('compiled attention follows its definition, also where the scores are huge', () =>
    fc.assert(
      fc.asyncProperty(
        fc.tuple(small(2), small(4), small(5)),
        fc.constantFrom(1, 3, 8),
        fc.constantFrom(2, 7, 12, 32),
        fc.constantFrom(1, 15),
        (...args) => expectDefinition(...args, 'float32', 1e-4),
      ),
      { numRuns: 8, endOnFailure: true },
    ));

  if (backend === 'webgpu')
    test('it stays close in float16', () => expectDefinition([2, 3, 4], 32, 64, 1, 'float16', 1e-3));
});

test('its cost is that of its two matrix products', () => {
  const macsAt = (side) => profile(tf.sequential({ layers: [c2psa({ inputShape: [side, side, 256] })] })).macs;
  // The rest is linear in the positions. There are two heads, with keys of 32 channels and values of 64.
  expect(macsAt(20) - 400 * macsAt(1)).toBe((400 ** 2 - 400) * 2 * (32 + 64));
});

test('the default heads fit any width', () =>
  fc.assert(
    fc.property(fc.integer({ min: 4, max: 2048 }), (channels) => {
      expect(c2psa().computeOutputShape([1, 2, 2, channels])).toEqual([1, 2, 2, channels]);
    }),
  ));

test('inputs that do not fit are refused', () => {
  const [x, wide, tall] = [
    [1, 2, 2, 4],
    [1, 2, 2, 5],
    [1, 3, 2, 4],
  ].map(inputFeature);
  expect(() => ops.attention(x, wide, x)).toThrow('the queries and keys must have equal channels');
  expect(() => ops.attention(x, x, tall)).toThrow('their heights must be equal');
  expect(() => c2psa({ heads: 3 }).apply(tf.input({ shape: [2, 2, 16] }))).toThrow('3 heads cannot share 8 channels');
});
