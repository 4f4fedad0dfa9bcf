// How our layers behave in the models of TensorFlow.js, which is the same on every backend.
import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { convBnAct } from 'tfjs-detection-layers';
import { describe, expect, test } from 'vitest';
import { layerTable, modelOf } from '../support/layer-table.js';
import { expectClose, expectNoLeak, randomTensor, readWeights } from '../support/tensors.js';

const input = (channels = 2) => tf.input({ shape: [6, 8, channels] });
const chain = (layers, x = input()) => tf.model({ inputs: x, outputs: layers.reduce((y, layer) => layer.apply(y), x) });
const frozen = (owner) => Object.assign(owner, { trainable: false });

/** Whether one `fit` of `model` changes anything in `layer`. */
async function fitMoves(model, layer) {
  const before = await readWeights(layer);
  const inputs = model.inputs.map(({ shape }, index) => randomTensor([2, 6, 8, shape[3]], index));
  model.compile({ optimizer: tf.train.sgd(0.5), loss: 'meanSquaredError' });
  await model.fit(inputs, randomTensor(model.predict(inputs).shape, 9), { verbose: 0 });
  return Object.entries(await readWeights(layer)).some(([name, values]) => String(values) !== String(before[name]));
}

describe.each(layerTable.filter((row) => row.shapes.length === 1 && modelOf(row).weights.length > 0))(
  '$name',
  ({ Layer, args }) => {
    const inputShape = [6, 8, 8];
    const dense = () => tf.layers.dense({ units: 8 });
    const sequence = (...layers) => tf.sequential({ layers: [...layers, dense()] });
    const around = (...layers) => chain([...layers, dense()], input(8));

    test.each([
      ['when made, in a sequence', sequence, { trainable: false }],
      ['as a layer, before it is added', (layer) => sequence(frozen(layer))],
      ['as a layer, in a sequence', (layer) => [sequence(layer), frozen(layer)][0]],
      ['as a model that starts a sequence', (layer) => sequence(frozen(around(layer)))],
      ['as a sequence in a model', (layer) => around(frozen(sequence(layer)))],
      ['as a model around its model', (layer) => around(frozen(around(around(layer))))],
      ['as a layer, in a model that is thawed', (layer) => Object.assign(around(frozen(layer)), { trainable: true })],
    ])('stays as it is if frozen %s', async (_, wire, own) => {
      const layer = new Layer({ ...args, inputShape, ...own });
      expect(await fitMoves(wire(layer), layer)).toBe(false);
    });
  },
);

test('a layer learns again once it, or the model around it, is thawed', async () => {
  const layer = convBnAct({ filters: 2, inputShape: [6, 8, 2], trainable: false });
  const sequence = tf.sequential({ layers: [layer, tf.layers.dense({ units: 2 })] });
  expect(await fitMoves(sequence, layer)).toBe(false);
  layer.trainable = true;
  expect(await fitMoves(sequence, layer)).toBe(true);

  const nested = convBnAct({ filters: 2 });
  const outer = frozen(chain([chain([nested])]));
  outer.trainable = true;
  expect(await fitMoves(outer, nested)).toBe(true);
});

describe('a layer that is applied more than once', () => {
  const shared = () => convBnAct({ filters: 2, kernelRegularizer: tf.regularizers.l2({ l2: 0.5 }) });
  const wirings = {
    'in one model': (layer) => chain([layer, layer, layer]),
    'in a sequence': (layer) =>
      tf.sequential({ layers: [tf.layers.inputLayer({ inputShape: [6, 8, 2] }), layer, layer] }),
    'in a nested model': (layer) => chain([chain([layer, layer])]),
    'in a model and in one nested in it': (layer) => chain([layer, chain([layer])]),
    'in two nested models': (layer) => chain([chain([layer]), chain([layer, layer])]),
    'to two inputs': (layer, inputs = [input(), input()]) =>
      tf.model({ inputs, outputs: inputs.map((x) => layer.apply(x)) }),
  };

  test.each(Object.keys(wirings))('%s has one regulariser, and is freed with the model', (name) =>
    expectNoLeak(async () => {
      const layer = shared();
      const model = wirings[name](layer);
      model.countParams();
      const losses = model.calculateLosses();
      const expected = tf.tidy(() => tf.mul(0.5, tf.sum(tf.square(layer.weights[0].read()))));
      expect(losses).toHaveLength(1);
      await expectClose(losses[0], expected);
      tf.dispose([losses, expected]);
      model.dispose();
    }),
  );

  test('is freed with the last of its models, in any order', () =>
    fc.assert(
      fc.asyncProperty(fc.array(fc.constantFrom(...Object.keys(wirings)), { minLength: 2, maxLength: 4 }), (names) =>
        expectNoLeak(() => {
          const layer = shared();
          const models = names.map((name) => wirings[name](layer));
          for (const model of [...models.slice(1), models[0]]) {
            expect(layer.weights[0].read().isDisposed).toBe(false);
            model.dispose();
          }
        }),
      ),
      { numRuns: 20 },
    ));

  test('is freed with its model after loading, too', () =>
    expectNoLeak(async () => {
      const model = wirings['in one model'](shared());
      (await tf.models.modelFromJSON(JSON.parse(model.toJSON()))).dispose();
      model.dispose();
    }));
});
