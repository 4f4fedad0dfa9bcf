import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { useBackend } from 'tfjs-detection-layers/node';
import { expect, test, vi } from 'vitest';
import { ALL_BACKENDS, describeBackends } from '../support/backends.js';
import { inFreshProcess } from '../support/fresh-process.js';
import { expectSameAsOnCpu, small, steps } from '../support/gradients.js';
import { expectNoLeak, randomTensor } from '../support/tensors.js';

const side = fc.integer({ min: 5, max: 11 });
const pair = (max) => fc.tuple(small(max), small(max));
const cases = fc.record({
  x: fc.tuple(small(3), side, side, fc.constantFrom(1, 3, 4)),
  window: pair(5),
  strides: pair(4),
  pad: fc.constantFrom('same', 'valid'),
  depth: small(3),
});

/** The ops behind the stock layers that are linear in each input: [the op, the shapes of its other inputs]. */
const LINEAR = {
  conv2d: ({ x, window, strides, pad, depth }) => [
    (input, kernel) => tf.conv2d(input, kernel, strides, pad),
    [...window, x[3], depth],
  ],
  'fused conv2d': ({ x, window, strides, pad, depth }) => [
    (input, filter) => tf.fused.conv2d({ x: input, filter, strides, pad }),
    [...window, x[3], depth],
  ],
  depthwiseConv2d: ({ x, window, strides, pad, depth }) => [
    (input, kernel) => tf.depthwiseConv2d(input, kernel, [strides[0], strides[0]], pad),
    [...window, x[3], depth],
  ],
  conv2dTranspose: ({ x, window, strides, depth }) => [
    (input, kernel) =>
      tf.conv2dTranspose(input, kernel, [x[0], x[1] * strides[0], x[2] * strides[1], depth], strides, 'same'),
    [...window, depth, x[3]],
  ],
  avgPool: ({ window, strides, pad }) => [(input) => tf.avgPool(input, window, strides, pad)],
  resizeNearestNeighbor: ({ x, strides }) => [
    (input) => tf.image.resizeNearestNeighbor(input, [x[1] * strides[0], x[2] * strides[1]]),
  ],
  resizeBilinear: ({ x, strides }) => [
    (input) => tf.image.resizeBilinear(input, [x[1] * strides[0], x[2] * strides[1]]),
  ],
  gather: ({ window }) => [
    (input) =>
      tf.gather(
        input,
        [...window, 1, 5].map((at) => at - 1),
        1,
      ),
  ],
};

const dot = async (a, b) => (await tf.sum(tf.mul(a, b)).data())[0];
const forAllCases = (check) => fc.assert(fc.asyncProperty(cases, check), { numRuns: 8, endOnFailure: true });

describeBackends(ALL_BACKENDS, (backend) => {
  test.each(Object.keys(LINEAR))('%s has the right value and gradients', (name) =>
    forAllCases(async (options) => {
      const [op, ...others] = LINEAR[name](options);
      const shapes = [options.x, ...others];
      if (backend !== 'cpu') return expectSameAsOnCpu(backend, op, op, shapes);
      // For a linear op, each input's product with its gradient equals that of the output with its own.
      const inputs = shapes.map((shape, index) => randomTensor(shape, index));
      const output = op(...inputs);
      const dy = randomTensor(output.shape, 9);
      for (const [index, gradient] of tf.grads(op)(inputs, dy).entries())
        expect(await dot(inputs[index], gradient)).toBeCloseTo(await dot(output, dy), 3);
    }),
  );

  test('max-pooling gives the gradient to the first maximum, also of negative values', async () => {
    const gradient = tf.grad((x) => tf.maxPool(x, 2, 2, 'valid'))(tf.tensor([-5, -2, -2, -3], [1, 2, 2, 1]));
    expect([...(await gradient.data())]).toEqual([0, 1, 0, 0]);
    await forAllCases(({ x, window, strides, pad }) => {
      const op = (input) => tf.maxPool(steps(input), window, strides, pad);
      return expectSameAsOnCpu(backend, op, op, [x]);
    });
  });

  test('tied maxima of a whole map share the gradient', async () => {
    const pool = tf.layers.globalMaxPooling2d({});
    const gradient = tf.grad((x) => pool.apply(x))(tf.tensor([5, 1, 5, 2, 0, 3, 5, 0, 5, 0], [1, 5, 1, 2]));
    expect([...(await gradient.data())]).toEqual([0.25, 0, 0.25, 0, 0, 1, 0.25, 0, 0.25, 0]);
  });

  test('a strided 1×1 convolution of few channels learns, and leaks nothing', async () => {
    const op = (input, kernel) => tf.conv2d(input, kernel, 2, 'valid');
    const shapes = [
      [1, 18, 12, 3],
      [1, 1, 3, 3],
    ];
    await expectSameAsOnCpu(backend, op, op, shapes);
    const inputs = shapes.map((shape) => randomTensor(shape));
    for (let step = 0; step < 20; step++) await expectNoLeak(() => tf.dispose(tf.grads(op)(inputs)));
  });
});

test('a second copy of the library does not correct a kernel again', async () => {
  await useBackend('cpu');
  vi.resetModules();
  (await import('../../src/targets/eager.js')).currentEagerTarget();
  const gradient = tf.grad((x) => tf.avgPool(x, 2, 2, 'same'))(tf.ones([1, 1, 3, 1]));
  expect([...(await gradient.data())]).toEqual([0.5, 0.5, 1]);
});

test('stock layers beside ours fit on a wasm backend that was imported later and set by hand', async () => {
  const losses = await inFreshProcess(`
    import * as tf from '@tensorflow/tfjs';
    import { ghostConv } from 'tfjs-detection-layers';
    await import('@tensorflow/tfjs-backend-wasm');
    await tf.setBackend('wasm');
    const model = tf.sequential({ layers: [
      tf.layers.separableConv2d({ filters: 4, kernelSize: 3, inputShape: [8, 8, 3] }),
      tf.layers.maxPooling2d({}),
      ghostConv({ filters: 4, seed: 1 }),
    ] });
    model.compile({ optimizer: tf.train.adam(0.01), loss: 'meanSquaredError' });
    const x = tf.randomUniform([4, 8, 8, 3], 0, 1, 'float32', 1);
    const { history } = await model.fit(x, tf.zeros([4, 3, 3, 4]), { epochs: 10, verbose: 0 });
    console.log(JSON.stringify(history.loss));`);
  expect(losses.at(-1)).toBeLessThan(losses[0]);
});
