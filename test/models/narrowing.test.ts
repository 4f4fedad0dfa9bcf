// The channel groups and `narrowBlock` together: a model without some groups gives what the whole one gives once
// nothing reads them.
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import {
  Block,
  cbam,
  connect,
  convBnAct,
  createModel,
  ghostConv,
  ops,
  option,
  presets,
  repConv,
} from 'tfjs-detection-layers';
import { loadModel, saveModel } from 'tfjs-detection-layers/node';
import { expect, test, vi } from 'vitest';
import { Eca } from '../../examples/custom-layer/eca.js';
import { traceModel } from '../../src/compile/trace.js';
import { channelGroups, PINNED } from '../../src/graph/channel-groups.js';
import { nodesOf } from '../../src/graph/feature.js';
import { variableFeature } from '../../src/graph/primitives/sources.js';
import { isBlock } from '../../src/layers/block.js';
import { manifestOf } from '../../src/models/manifest.js';
import { narrowBlock } from '../../src/models/narrow-block.js';
import { walkModel } from '../../src/models/walk.js';
import { range } from '../../src/support/numbers.js';
import { Random } from '../../src/support/random.js';
import { describeBackends, FAST_BACKEND } from '../support/backends.js';
import { temporaryFolder } from '../support/folders.js';
import { expectClose, largestDifference, randomTensor, scrambleWeights } from '../support/tensors.js';

const SIDE = 32;

/** A split, residual sums and a concatenation, with widths from its options and paths whose case saving would change. */
class SplitBlock extends Block {
  static className = 'SplitBlock';
  constructor(args) {
    super(args, { filters: option.integer() });
  }
  forward(scope, [x]) {
    const { filters } = this.options;
    const half = filters / 2;
    const unit = (name, y, width, kernelSize) =>
      scope.at(name).conv(y, { filters: width, kernelSize, batchNorm: scope.at(name), activation: 'silu' });
    const entry = unit('First_conv', x, filters);
    const parts = [ops.slice(entry, 0, half), ops.slice(entry, half, half)];
    for (const name of ['unit_a', 'unitB'])
      parts.push(ops.add(parts.at(-1), unit(`${name}/out`, unit(`${name}/in`, parts.at(-1), half, 3), half, 3)));
    const y = unit('last', ops.concat(parts), filters);
    return x.channels === filters ? ops.add(x, y) : y;
  }
}
tf.serialization.registerClass(SplitBlock);

/** `layers` between two convolutions. */
function between(filters, ...layers) {
  const image = tf.input({ shape: [null, null, 3] });
  const all = [
    convBnAct({ name: 'first', filters, seed: 1 }),
    ...layers,
    convBnAct({ name: 'last', filters: 4, seed: 2 }),
  ];
  return tf.model({ inputs: image, outputs: all.reduce((x, layer) => connect(layer, x), image) });
}

/** The model's graph and groups, and each block's features in that graph. */
function analyse(model) {
  const spies = model.layers.filter(isBlock).map((layer) => [layer, vi.spyOn(layer, 'trace')]);
  const { outputs } = traceModel(model, [1, SIDE, SIDE, 3]);
  const features = new Map(spies.map(([layer, { mock }]) => [layer, [mock.calls[0][0], mock.results[0].value]]));
  for (const [, spy] of spies) spy.mockRestore();
  return { outputs, features, groupsOf: channelGroups(outputs) };
}

/** Silences a random `share` of the free groups in `model`, and gives a new model without them. */
function withoutSomeGroups(model, seed, share) {
  const { outputs, features, groupsOf } = analyse(model);
  const random = new Random(seed);
  const lists = nodesOf(outputs).map((node) => groupsOf(node));
  const removed = new Set(
    [...new Set(lists.flat())].filter((group) => group !== PINNED && random.uniform(0, 1) < share),
  );
  for (const groups of lists) if (groups.every((group) => removed.has(group))) removed.delete(groups[0]);
  const kept = (feature, axis) => groupsOf(feature, axis).flatMap((group, index) => (removed.has(group) ? [] : index));

  const image = tf.input({ shape: [null, null, 3] });
  const narrowOutputs = walkModel(model, [image], (layer, inputs) => {
    const copy = isBlock(layer)
      ? narrowBlock(layer, ...features.get(layer), kept)
      : new layer.constructor(layer.getConfig());
    const output = connect(copy, inputs.length === 1 ? inputs[0] : inputs);
    manifestOf(layer).weights.forEach(({ weight, axes }, index) => {
      const positions = axes.map((_, axis) => kept(variableFeature(weight), axis));
      copy.weights[index].write(positions.reduce((values, at, axis) => tf.gather(values, at, axis), weight.read()));
      if (axes[2] !== 'inputs') return;
      const mask = range(weight.shape[2]).map((channel) => [Number(positions[2].includes(channel))]);
      weight.write(tf.mul(weight.read(), mask));
    });
    return [output];
  });
  return tf.model({ inputs: image, outputs: narrowOutputs });
}

const predict = (model) => tf.concat([model.predict(randomTensor([1, SIDE, SIDE, 3]))].flat().map((y) => y.flatten()));

/** Starting kernels shrink the signal at each layer, which would hide a mistake in an early one. */
function enliven(model) {
  scrambleWeights(model);
  for (const { weight, role } of manifestOf(model).weights)
    if (role === 'kernel' || role === 'depthwiseKernel') weight.write(tf.mul(weight.read(), 2.5));
  return model;
}

const detector = (spec) => () => createModel({ ...spec, classes: 2, width: 0.125, seed: 1 });

describeBackends([FAST_BACKEND], () => {
  test.each([
    ['LTCB', detector(presets.ltcb)],
    ['GCB', detector(presets.gcb)],
    ['tiny', detector(presets.yolov7Tiny)],
    ['a mobile backbone', detector(presets.ltcb7)],
    ['a BiFPN', detector({ base: 'tiny', fusion: 'bifpn' })],
    ["a user's block", () => between(12, new SplitBlock({ name: 'own', filters: 12, seed: 3 }))],
  ])('%s gives the same without the groups that nothing reads, also once saved and loaded', async (_, create) => {
    const model = enliven(create());
    const whole = await predict(model).data();
    const narrow = withoutSomeGroups(model, 1, 0.4);
    const expected = predict(model);
    expect(largestDifference(whole, await expected.data())).toBeGreaterThan(0.01);
    expect(narrow.countParams()).toBeLessThan(0.6 * model.countParams());
    await expectClose(predict(narrow), expected, 'narrowed', 1e-5);

    const folder = join(temporaryFolder(), 'model');
    await saveModel(narrow, folder);
    await expectClose(predict(await loadModel(folder)), expected, 'loaded', 1e-5);
  });

  test('a narrowed block can be narrowed again, and keeps the wiring that its widths chose', async () => {
    const trial = async (seed, filters, ratio) => {
      let model = enliven(
        between(
          8,
          new SplitBlock({ filters: 8, seed }),
          repConv({ filters: 8, seed }),
          ghostConv({ filters, ratio, seed }),
          repConv({ filters: 6, seed }),
        ),
      );
      for (const round of [0, 1]) {
        const narrow = withoutSomeGroups(model, seed + round, 0.3);
        await expectClose(predict(narrow), predict(model), `round ${round}`, 1e-5);
        model = narrow;
      }
    };
    const counts = [fc.nat(1000), fc.integer({ min: 5, max: 11 }), fc.integer({ min: 2, max: 4 })];
    await fc.assert(fc.asyncProperty(...counts, trial), { seed: 1, numRuns: 10 });
  });

  test('a layer that has lost nearly all of its channels loads', async () => {
    const narrow = withoutSomeGroups(between(512), 1, 0.97);
    const folder = join(temporaryFolder(), 'model');
    await saveModel(narrow, folder);
    await expectClose(predict(await loadModel(folder)), predict(narrow));
  });
});

const kernelGroups = (model, name, axis) =>
  analyse(model).groupsOf(variableFeature(model.weights.find(({ originalName }) => originalName === name)), axis);

test("a residual sum ties its inputs, a split's halves are apart, and the image and the output are pinned", () => {
  const model = between(6, new SplitBlock({ name: 'own', filters: 4 }));
  const of = (name, axis) => kernelGroups(model, name, axis);
  const [a, b, c, d] = of('own/First_conv/kernel');
  expect(new Set([PINNED, a, b, c, d]).size).toBe(5);
  expect(of('own/unitB/out/kernel')).toEqual([c, d]);
  expect(of('own/last/kernel', 2)).toEqual([a, b, c, d, c, d, c, d]);
  expect([...of('first/conv/kernel', 2), ...of('last/conv/kernel')]).toEqual(Array(7).fill(PINNED));
});

test.each([
  ['a mean over the channels', () => cbam()],
  ['a reshape of the channels', () => new Eca()],
  ['a primitive without a rule', () => tf.layers.softmax({ axis: -1 })],
])('%s pins them', (_, create) => {
  expect(kernelGroups(between(4, create()), 'first/conv/kernel')).toEqual(Array(4).fill(PINNED));
});

test('a block that keeps all of its channels has its ordinary options', () => {
  const model = between(4);
  const configs = ({ layers }) => layers.slice(1).map((layer) => layer.getConfig());
  expect(configs(withoutSomeGroups(model, 1, 0))).toEqual(configs(model));
  expect(configs(model).flatMap(Object.keys)).not.toContain('widthOverrides');
});
