import * as tf from '@tensorflow/tfjs';
import { connect, convBnAct, train } from 'tfjs-detection-layers';
import { expect, test } from 'vitest';
import { freezeLayers } from '../../src/training/loop/freeze.js';
import { describeBackends, FAST_BACKEND } from '../support/backends.js';
import { rectangleData } from '../support/scenes.js';
import { smallDetector } from '../support/small-detector.js';
import { expectClose, randomTensor, readWeights, scrambleWeights } from '../support/tensors.js';

const options = { epochs: 2, imageSize: 32, batchSize: 2, seed: 1, workers: 0 };
const stock = (args) => tf.layers.batchNormalization({ name: 'middle', ...args });

function nested(layer) {
  const x = tf.input({ shape: [null, null, 24] });
  return tf.model({ inputs: x, outputs: connect(layer, x) });
}
const frozen = (owner) => Object.assign(owner, { trainable: false });

describeBackends(['cpu', 'wasm', 'webgpu'], () => {
  test('training passes through a frozen stock batch norm', async () => {
    const model = smallDetector(stock());
    const before = await readWeights(model);
    await train(model, rectangleData(2, 0), { ...options, freeze: 'middle' });
    const after = await readWeights(model);
    const unchanged = Object.keys(after).filter((name) => String(after[name]) === String(before[name]));
    expect(unchanged.filter((name) => /^(a|middle)\//.test(name)).sort()).toEqual(
      ['beta', 'gamma', 'moving_mean', 'moving_variance'].map((name) => `middle/${name}`),
    );
  });
});

describeBackends([FAST_BACKEND], () => {
  test.each(
    [
      ['a stock batch norm in freeze', stock, 'middle'],
      ['one that was made frozen', () => stock({ trainable: false })],
      ['one in a frozen model', () => frozen(nested(nested(stock())))],
      ['one taken from a frozen model', () => frozen(nested(stock())).getLayer('middle')],
      ['a layer of ours in a frozen model', () => frozen(nested(nested(convBnAct({ filters: 8 }))))],
    ].flatMap(([name, make, freeze]) => [true, false].map((compile) => ({ name, make, freeze, compile }))),
  )('$name is unchanged, with compile $compile', async ({ make, freeze, compile }) => {
    const middle = make();
    const model = smallDetector(middle);
    const [before, first] = await Promise.all([middle, model.getLayer('a')].map(readWeights));
    await train(model, rectangleData(4, 0), { ...options, freeze, compile });
    expect(await readWeights(middle)).toEqual(before);
    expect((await readWeights(model))['a/conv/kernel']).not.toEqual(first['a/conv/kernel']);
  });

  test('a frozen stock batch norm normalises with its stored statistics, until it is thawed', async () => {
    const middle = stock();
    const model = smallDetector(middle);
    scrambleWeights(model);
    const x = randomTensor([2, 4, 4, 24]);
    const before = await readWeights(middle);

    const thaw = freezeLayers(model, 'middle');
    await expectClose(middle.apply(x, { training: true }), middle.apply(x), 'output', 0);
    thaw();
    middle.apply(x, { training: true });
    expect((await readWeights(middle))['middle/moving_mean']).not.toEqual(before['middle/moving_mean']);
    expect(middle.trainableWeights).toHaveLength(2);
  });

  test('a frozen head keeps its anchors', async () => {
    const model = smallDetector();
    await train(model, rectangleData(4, 0), { ...options, freeze: 'fine', anchors: 'fit' });
    expect(model.getLayer('fine').anchors).toEqual([[8, 8]]);
  });

  test('a layer that is shared with a nested model trains alike compiled and op by op', async () => {
    const trained = async (compile) => {
      const layer = convBnAct({ name: 'shared', filters: 24, seed: 1, kernelRegularizer: tf.regularizers.l2() });
      const x = tf.input({ shape: [null, null, 24] });
      const model = smallDetector(tf.model({ inputs: x, outputs: connect(nested(layer), connect(layer, x)) }));
      await train(model, rectangleData(4, 0), { ...options, compile });
      return layer.weights[0].read();
    };
    await expectClose(await trained(true), await trained(false), 'kernel', 1e-3);
  });
});
