import * as tf from '@tensorflow/tfjs';
import { connect, detectionHead, train } from 'tfjs-detection-layers';
import { useBackend } from 'tfjs-detection-layers/node';
import { expect, test } from 'vitest';
import { describeBackends } from '../support/backends.js';
import { rectangleData } from '../support/scenes.js';
import { largestDifference, readWeights } from '../support/tensors.js';

/** The pictures' flat areas make ties, and the bias makes windows of negative values. */
function stockDetector() {
  const start = (name, seed) => ({
    name,
    kernelInitializer: tf.initializers.heUniform({ seed }),
    biasInitializer: tf.initializers.constant({ value: -1 }),
  });
  const image = tf.input({ shape: [64, 64, 3] });
  const features = [
    tf.layers.conv2d({ ...start('first', 1), filters: 3, kernelSize: 3, padding: 'same' }),
    tf.layers.conv2d({ ...start('second', 2), filters: 4, kernelSize: 1, strides: 2 }),
    tf.layers.maxPooling2d({ poolSize: 2 }),
    tf.layers.maxPooling2d({ poolSize: 3, strides: 4, padding: 'same' }),
    tf.layers.upSampling2d({}),
  ].reduce((x, layer) => layer.apply(x), image);
  const summary = tf.layers.reshape({ targetShape: [1, 1, 4] }).apply(tf.layers.globalMaxPooling2d({}).apply(features));
  const head = detectionHead({ name: 'head', classes: 2, stride: 8, anchors: [[28, 28]], seed: 3 });
  return tf.model({ inputs: image, outputs: connect(head, tf.layers.add().apply([features, summary])) });
}

async function changesOfOneStep() {
  const model = stockDetector();
  const before = await readWeights(model);
  const { fallbackReason } = await train(model, rectangleData(2, 0), {
    ...{ epochs: 1, batchSize: 2, imageSize: 64, seed: 1, workers: 0 },
    ...{ optimizer: 'sgd', learningRate: 0.1, warmupEpochs: 0 },
  });
  const after = await readWeights(model);
  const kernels = ['first/kernel', 'second/kernel'];
  return {
    fallbackReason,
    changes: kernels.flatMap((name) => [...after[name]].map((value, at) => value - before[name][at])),
  };
}

describeBackends(['wasm', 'tensorflow', 'webgpu'], (backend) => {
  test('train moves the weights behind stock pools as it does on cpu', async () => {
    const { changes, fallbackReason } = await changesOfOneStep();
    if (backend === 'tensorflow') expect(fallbackReason).toBeUndefined();
    await useBackend('cpu');
    const expected = (await changesOfOneStep().finally(() => useBackend(backend))).changes;
    const size = Math.max(...expected.map(Math.abs));
    expect(size).toBeGreaterThan(1e-3);
    expect(largestDifference(changes, expected)).toBeLessThan(1e-3 * size);
  });
});
