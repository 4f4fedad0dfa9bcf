import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { useBackend } from 'tfjs-detection-layers/node';
import { expectClose, randomTensor } from './tensors.js';

export const small = (max) => fc.integer({ min: 1, max });

/** The output and every gradient of `run`, as plain data. */
export async function differentiate(run, shapes) {
  const inputs = shapes.map((shape, index) => randomTensor(shape, index));
  const output = run(...inputs);
  const { value, grads } = tf.valueAndGrads(run)(inputs, randomTensor(output.shape, 9));
  return Promise.all(
    [output, value, ...grads].map(async (tensor) => ({ shape: tensor.shape, data: await tensor.data() })),
  );
}

export async function expectSameAsOnCpu(backend, ours, definition, shapes) {
  await useBackend('cpu');
  const expected = await differentiate(definition, shapes).finally(() => tf.setBackend(backend));
  const actual = await differentiate(ours, shapes);
  for (const [i, { data, shape }] of actual.entries())
    await expectClose(tf.tensor(data, shape), expected[i], `result ${i}`);
}

/** Rounds the values to a few negative ones, and passes the gradient through. */
export const steps = tf.customGrad((input) => ({
  value: tf.floor(tf.sub(tf.mul(input, 2), 3)),
  gradFunc: (dy) => tf.clone(dy),
}));
