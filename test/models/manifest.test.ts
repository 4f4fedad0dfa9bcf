import * as tf from '@tensorflow/tfjs';
import { Block, connect, ops, profile } from 'tfjs-detection-layers';
import { expect, test } from 'vitest';
import { manifestOf, regularizerOf } from '../../src/models/manifest.js';
import { ownLayer } from '../support/own-layers.js';

class Misleading extends Block {
  static className = 'Misleading';
  constructor(args) {
    super(args, {});
  }
  forward(scope, [x]) {
    const spread = scope.at('spread').depthwiseConv(x, { multiplier: 2, batchNorm: scope.at('norm') });
    const vectors = ['my_kernel', 'beta', 'moving_mean'].map((name) => scope.vector(name, 2, () => 0));
    return ops.add(scope.conv(spread, { filters: 2, bias: true }), ...vectors);
  }
}

function chain(...layers) {
  const image = tf.input({ shape: [4, 4, 3] });
  return tf.model({ inputs: image, outputs: layers.reduce((x, layer) => connect(layer, x), image) });
}

const describeWeights = ({ weights }) =>
  Object.fromEntries(weights.map(({ layer, path, role, axes }) => [`${layer.name} ${path}`, `${role}: ${axes}`]));

test("a block's roles are what its scope declared, whatever the weights are called", () => {
  const model = chain(new Misleading({ name: 'own', kernelRegularizer: tf.regularizers.l2({ l2: 0.1 }) }));
  const manifest = manifestOf(model);
  expect(describeWeights(manifest)).toEqual({
    'own spread/depthwise_kernel': 'depthwiseKernel: height,width,channels,multiplier',
    'own norm/gamma': 'scale: channels',
    'own norm/beta': 'offset: channels',
    'own norm/moving_mean': 'mean: channels',
    'own norm/moving_variance': 'variance: channels',
    'own my_kernel': 'vector: channels',
    'own beta': 'vector: channels',
    'own moving_mean': 'vector: channels',
    'own kernel': 'kernel: height,width,inputs,outputs',
    'own bias': 'bias: channels',
  });
  expect(manifest.batchNorms.map(({ path, offset }) => [path, offset.originalName])).toEqual([
    ['norm', 'own/norm/beta'],
  ]);
  expect(manifest.weights.filter(regularizerOf).map(({ path }) => path)).toEqual(['spread/depthwise_kernel', 'kernel']);
  expect(profile(model).params).toBe(model.countParams() - 2 * 6);
});

test("stock and plain layers go by Keras's names, and a nested model's weights are listed once", () => {
  const norm = tf.layers.batchNormalization({ name: 'norm', scale: false });
  const plain = ownLayer();
  const manifest = manifestOf(
    chain(
      chain(norm),
      norm,
      plain,
      tf.layers.separableConv2d({ name: 'separable', filters: 2, kernelSize: 1, useBias: false }),
      tf.layers.conv2dTranspose({ name: 'up', filters: 2, kernelSize: 1, useBias: false }),
      tf.layers.dense({ name: 'dense', units: 2 }),
    ),
  );
  expect(manifest.weights).toHaveLength(9);
  expect(describeWeights(manifest)).toEqual({
    'norm beta': 'offset: channels',
    'norm moving_mean': 'mean: channels',
    'norm moving_variance': 'variance: channels',
    [`${plain.name} scale`]: 'other: other',
    'separable depthwise_kernel': 'depthwiseKernel: height,width,channels,multiplier',
    'separable pointwise_kernel': 'pointwiseKernel: height,width,inputs,outputs',
    'up kernel': 'kernel: height,width,outputs,inputs',
    'dense kernel': 'kernel: inputs,outputs',
    'dense bias': 'bias: channels',
  });
  expect(manifest.batchNorms.map(({ layer, scale }) => [layer.name, scale])).toEqual([['norm', undefined]]);
});
