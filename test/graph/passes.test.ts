import * as tf from '@tensorflow/tfjs';
import { ltcbYolov7, repConv } from 'tfjs-detection-layers';
import { expect, test } from 'vitest';
import { inferenceGraph } from '../../src/compile/trace.js';
import { countMacs, nodesOf } from '../../src/graph/feature.js';
import { runGraph } from '../../src/targets/portable/run.js';
import { fixture } from '../support/needs.js';
import { expectClose, readJson, readSafetensors, toTensor } from '../support/tensors.js';

const repConvCases = readJson(fixture('layers/manifest.json')).cases.filter(({ layer }) => layer === 'RepConv');

test.each(repConvCases)(
  '$name folds to the reference kernel',
  async ({ file, config: { filters, strides }, inputShapes: [shape] }) => {
    const stored = readSafetensors(fixture(`layers/${file}`));
    const model = tf.sequential({ layers: [repConv({ name: 'weights', filters, strides, batchInputShape: shape })] });
    for (const weight of model.weights) weight.write(toTensor(stored[weight.originalName]));
    const { input, outputs } = await inferenceGraph(model, shape);
    const [x, ...weights] = outputs[0].inputs;
    expect([outputs[0].attributes.activation, x === input]).toEqual(['silu', true]);
    const [kernel, bias] = runGraph(weights);
    await expectClose(kernel, stored['fused/kernel']);
    await expectClose(bias, stored['fused/bias']);
  },
);

test('LTCB folds to the published fused cost, with nothing left but its attention', async () => {
  const { outputs } = await inferenceGraph(ltcbYolov7({ classes: 2 }), [1, 640, 640, 3]);
  const { fused } = readJson(fixture('counts.json')).cases.find(({ name }) => name === 'ltcb-yolov7');
  expect(countMacs(outputs)).toBe(fused.convMacs);

  const nodes = nodesOf(outputs);
  const count = (...names) => nodes.filter(({ primitive }) => names.includes(primitive.name)).length;
  expect([count('batchNorm', 'activate', 'add', 'variable', 'shares'), count('multiply')]).toEqual([0, 2]);
  expect(nodes.flatMap(({ attributes }) => (attributes?.size?.[0] > 2 ? [attributes.size[0]] : []))).toEqual([5, 5, 5]);
});
