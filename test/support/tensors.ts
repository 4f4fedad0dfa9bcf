import { readFileSync } from 'node:fs';
import * as tf from '@tensorflow/tfjs';
import { expect } from 'vitest';
import { Random } from '../../src/support/random.js';

export const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));

const ARRAYS = { F32: Float32Array, I32: Int32Array, I64: BigInt64Array, U8: Uint8Array };

/** name -> { shape, data } */
export function readSafetensors(path) {
  const file = new Uint8Array(readFileSync(path)).buffer;
  const start = 8 + Number(new DataView(file).getBigUint64(0, true));
  const header = JSON.parse(new TextDecoder().decode(file.slice(8, start)));
  delete header.__metadata__;
  return Object.fromEntries(
    Object.entries(header).map(
      ([
        name,
        {
          dtype,
          shape,
          data_offsets: [from, to],
        },
      ]) => [name, { shape, data: new ARRAYS[dtype](file.slice(start + from, start + to)) }],
    ),
  );
}

export const toTensor = ({ data, shape }) => tf.tensor(data, shape);

export function randomTensor(shape, seed = 1, min = -1, max = 1) {
  const random = new Random(seed);
  return tf.tensor(
    Float32Array.from({ length: tf.util.sizeFromShape(shape) }, () => random.uniform(min, max)),
    shape,
  );
}

/** NaN if either holds one. */
export function largestDifference(actual, expected) {
  expect(actual.length).toBe(expected.length);
  let largest = 0;
  for (let i = 0; i < actual.length; i++) largest = Math.max(largest, Math.abs(actual[i] - expected[i]));
  return largest;
}

export const largestMagnitude = (values) => values.reduce((largest, value) => Math.max(largest, Math.abs(value)), 0);

/** `expected` is a tensor or { shape, data }. The tolerance scales with its largest value above 1. */
export async function expectClose(actual, expected, label = '', tolerance = 1e-4) {
  const values = expected instanceof tf.Tensor ? await expected.data() : expected.data;
  expect(actual.shape, label).toEqual(expected.shape);
  const allowed = tolerance * Math.max(1, largestMagnitude(values));
  expect(largestDifference(await actual.data(), values), label).toBeLessThanOrEqual(allowed);
}

export async function readWeights(owner) {
  return Object.fromEntries(await Promise.all(owner.weights.map(async (w) => [w.originalName, await w.read().data()])));
}

/** Gives every weight a value far from its start, so that a mistake in folding or loading shows. */
export function scrambleWeights(owner, seed = 1) {
  owner.weights.forEach((weight, index) => {
    if (weight.originalName.endsWith('kernel')) return;
    const [min, max] = /(gamma|variance|\/w|multiply)$/.test(weight.originalName) ? [0.6, 1.5] : [-0.4, 0.4];
    tf.tidy(() => void weight.write(randomTensor(weight.shape, seed + index, min, max)));
  });
}

export async function expectNoLeak(action) {
  const before = tf.memory().numTensors;
  await action();
  expect(tf.memory().numTensors).toBe(before);
}
