import * as tf from '@tensorflow/tfjs';
import { ltcbYolov7, repConv } from 'tfjs-detection-layers';
import { expect, test } from 'vitest';
import { traceModel } from '../../src/compile/trace.js';
import { countMacs } from '../../src/graph/cost.js';
import { optimize } from '../../src/graph/passes/optimize.js';
import { inDependencyOrder } from '../../src/support/graph.js';
import { sum } from '../../src/support/numbers.js';
import { fixture } from '../support/needs.js';
import { expectClose, readJson, readSafetensors, toTensor } from '../support/tensors.js';

const repConvCases = readJson(fixture('layers/manifest.json')).cases.filter(({ layer }) => layer === 'RepConv');

test.each(repConvCases)(
  '$name folds to the reference kernel',
  async ({ file, config: { filters, strides }, inputShapes: [shape] }) => {
    const stored = readSafetensors(fixture(`layers/${file}`));
    const model = tf.sequential({ layers: [repConv({ name: 'weights', filters, strides, batchInputShape: shape })] });
    for (const weight of model.weights) weight.write(toTensor(stored[weight.originalName]));
    const {
      input,
      outputs: [{ operation, inputs }],
    } = await optimize(traceModel(model, shape));
    expect([operation.activation, inputs[0] === input]).toEqual(['silu', true]);
    await expectClose(operation.kernel.read(), stored['fused/kernel']);
    await expectClose(operation.bias.read(), stored['fused/bias']);
  },
);

test('LTCB folds to the published fused cost, with nothing left but its attention', async () => {
  const { outputs } = await optimize(traceModel(ltcbYolov7({ classes: 2 }), [1, 640, 640, 3]));
  const features = inDependencyOrder(outputs);
  const { fused } = readJson(fixture('counts.json')).cases.find(({ name }) => name === 'ltcb-yolov7');
  expect(countMacs(...outputs)).toBe(fused.convMacs);

  const count = (...kinds) => sum(features.map(({ operation }) => Number(kinds.includes(operation.kind))));
  expect([count('batchNorm', 'activate', 'add', 'vector', 'shares'), count('multiply')]).toEqual([0, 2]);
  expect(features.some(({ operation }) => operation.norm)).toBe(false);
  expect(features.flatMap(({ operation }) => (operation.size > 2 ? [operation.size] : []))).toEqual([5, 5, 5]);
});
