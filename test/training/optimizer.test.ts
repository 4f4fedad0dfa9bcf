import * as tf from '@tensorflow/tfjs';
import { convBnAct, weightedFusion } from 'tfjs-detection-layers';
import { expect, test } from 'vitest';
import { MovingAverage } from '../../src/training/moving-average.js';
import { Optimizer } from '../../src/training/optimizer.js';
import { ratesAt } from '../../src/training/schedule.js';
import { Tape } from '../../src/training/tape.js';
import { smallDetector } from '../support/small-detector.js';
import { expectClose, expectNoLeak, largestDifference, randomTensor, readWeights } from '../support/tensors.js';

const schedule = {
  epochs: 10,
  learningRate: 0.01,
  finalRateFactor: 0.1,
  momentum: 0.9,
  warmupEpochs: 2,
  emaDecay: 0.9999,
};

/** Each update rule as PyTorch's documentation states it, for one number. */
const rules = {
  sgd(w, g, state, decay, rate, { momentum }) {
    g += decay * w;
    state.v = momentum * (state.v ?? 0) + g;
    return w - rate * (g + momentum * state.v);
  },
  adamw(w, g, state, decay, rate, _, t) {
    state.m = 0.9 * (state.m ?? 0) + 0.1 * g;
    state.v = 0.999 * (state.v ?? 0) + 0.001 * g * g;
    return (
      w * (1 - rate * decay) - (rate * (state.m / (1 - 0.9 ** t))) / (Math.sqrt(state.v / (1 - 0.999 ** t)) + 1e-8)
    );
  },
};

test.each(['sgd', 'adamw'])('%s follows its rule, with decay on kernels alone and a rate for biases', async (name) => {
  const image = tf.input({ shape: [2, 2, 3] });
  const conv = convBnAct({ name: 'c', filters: 2, useBias: true }).apply(image);
  const model = tf.model({
    inputs: image,
    outputs: weightedFusion({ name: 'f', mode: 'concat' }).apply([conv, image]),
  });
  const weights = model.trainableWeights;
  const optimizer = new Optimizer(weights, name, 0.3);
  const expected = await readWeights({ weights });
  const states = {};

  for (let step = 0; step < 6; step++) {
    const rates = ratesAt(step, 2, { ...schedule, optimizer: name });
    const gradientOf = (weight) => randomTensor(weight.shape, step + 10 * weights.indexOf(weight));
    optimizer.apply(
      gradientOf,
      Object.fromEntries(Object.entries(rates).map(([key, value]) => [key, tf.scalar(value)])),
    );
    for (const weight of weights) {
      const path = weight.originalName;
      const gradient = await gradientOf(weight).data();
      const rate = ['c/conv/bias', 'c/bn/beta'].includes(path) ? rates.biasRate : rates.rate;
      const decay = path === 'c/conv/kernel' ? 0.3 : 0;
      expected[path] = expected[path].map((w, i) =>
        rules[name](w, gradient[i], (states[path + i] ??= {}), decay, rate, rates, step + 1),
      );
    }
  }
  for (const [path, values] of Object.entries(await readWeights({ weights }))) {
    expect(largestDifference(values, expected[path]), path).toBeLessThan(1e-6);
  }
});

test('the schedule warms up, then follows a cosine by epoch', () => {
  const at = (step, optimizer = 'sgd') => ratesAt(step, 100, { ...schedule, optimizer });
  expect(at(99)).toMatchObject({ rate: 0.005, biasRate: expect.closeTo(0.055, 9), momentum: expect.closeTo(0.85, 9) });
  expect(at(99, 'adamw')).toMatchObject({ rate: 0.005, biasRate: 0.005, momentum: 0.9 });
  expect(at(500)).toMatchObject({
    rate: expect.closeTo(0.0055, 9),
    biasRate: expect.closeTo(0.0055, 9),
    momentum: 0.9,
  });
  expect(at(1999).averageShare).toBeCloseTo(1 - 0.9999 * (1 - 1 / Math.E), 9);
  expect(ratesAt(0, 100, { ...schedule, warmupEpochs: 0 }).rate).toBe(0.01);
});

test('the moving average moves by the given share', async () => {
  const { weights } = smallDetector();
  const average = new MovingAverage(weights);
  const expected = weights.map((weight) => tf.add(weight.read(), 0.25));
  for (const weight of weights) weight.write(tf.add(weight.read(), 1));
  average.update(tf.scalar(0.25));
  for (const [index, value] of average.read().entries())
    await expectClose(value, expected[index], weights[index].name, 1e-6);
});

test("the tape gives tf.variableGrads' gradients after an await, and frees everything", async () => {
  const model = smallDetector(tf.layers.batchNormalization());
  const images = randomTensor([2, 32, 32, 3]);
  const variables = model.trainableWeights.map((weight) => weight.read());
  const forward = () => model.apply(images, { training: true });
  const upstream = forward().map((head, index) => randomTensor(head.shape, index));
  const { grads } = tf.variableGrads(
    () => tf.addN(forward().map((head, i) => tf.sum(tf.mul(head, upstream[i])))),
    variables,
  );

  await expectNoLeak(async () => {
    const tape = new Tape(forward);
    await tape.outputs[0].data();
    const gradients = tape.backward(upstream, variables);
    tape.dispose();
    for (const [index, { name }] of variables.entries()) await expectClose(gradients[index], grads[name], name, 1e-6);
    tf.dispose(gradients);
    new Tape(forward).dispose();
  });
});
