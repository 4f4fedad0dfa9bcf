import * as tf from '@tensorflow/tfjs';
import { cbam, createModel, ghostConv, presets, train } from 'tfjs-detection-layers';
import { expect, test } from 'vitest';
import { sum } from '../../src/support/numbers.js';
import { describeBackends, FAST_BACKEND } from '../support/backends.js';
import { rectangleData } from '../support/scenes.js';
import { smallDetector } from '../support/small-detector.js';
import { largestDifference, readWeights } from '../support/tensors.js';

async function tenSteps(model, options) {
  const losses = [];
  const onStep = ({ loss }) => losses.push(sum(Object.values(loss)));
  const { fallbackReason } = await train(model, rectangleData(40, 0), {
    epochs: 1,
    batchSize: 4,
    imageSize: 64,
    seed: 1,
    workers: 0,
    onStep,
    ...options,
  });
  return { fallbackReason, losses, weights: await readWeights(model) };
}

const stockBlock = () =>
  tf.sequential({
    layers: [
      tf.layers.conv2d({
        name: 'stock',
        filters: 8,
        kernelSize: 3,
        padding: 'same',
        inputShape: [null, null, 24],
        kernelInitializer: tf.initializers.heUniform({ seed: 1 }),
      }),
      tf.layers.batchNormalization({ name: 'norm' }),
      tf.layers.reLU(),
    ],
  });

/**
 * From its usual start, a network this deep turns a change of 1e-7 in one weight into 1e-2 in the loss within ten
 * steps, on either path. Starting its activations in their smooth range keeps rounding from being amplified.
 */
const steady = (spec) => () => {
  const model = createModel({ classes: 2, width: 0.03, seed: 1, ...spec });
  for (const weight of model.weights) if (weight.originalName.endsWith('beta')) weight.write(tf.fill(weight.shape, 3));
  return model;
};

const gentle = { optimizer: 'sgd', learningRate: 1e-3, warmupEpochs: 0, imageSize: 128 };

describeBackends(['tensorflow'], () => {
  test.each([
    ['LTCB', steady(presets.ltcb), gentle],
    ['YOLO26', steady({ base: 'yolo26', width: 0.25 }), gentle],
    [
      'CBAM under AdamW',
      () => smallDetector(cbam({ name: 'middle', reduction: 2, seed: 1 })),
      { optimizer: 'adamw', loss: { assignment: 'ota' } },
    ],
    ['Muon with accumulation', () => smallDetector(), { accumulation: 2 }],
    ['nested stock layers', () => smallDetector(stockBlock()), { optimizer: 'sgd' }],
  ])('ten compiled steps of %s track ten op-by-op steps', async (_, create, options) => {
    const compiled = await tenSteps(create(), options);
    const eager = await tenSteps(create(), { ...options, compile: false });
    expect([compiled.fallbackReason, eager.fallbackReason]).toEqual([undefined, 'compile is false']);
    expect(compiled.losses).toHaveLength(10);
    expect(largestDifference(compiled.losses, eager.losses)).toBeLessThan(1e-4 * Math.max(1, ...eager.losses));
    for (const [name, values] of Object.entries(eager.weights))
      expect(largestDifference(compiled.weights[name], values), name).toBeLessThan(1e-3);
  });

  test('a layer that draws random numbers is never compiled', async () => {
    const { fallbackReason } = await tenSteps(smallDetector(tf.layers.dropout({ name: 'drop', rate: 0.1 })));
    expect(fallbackReason).toBe('Dropout "drop" has no lowering: it draws random numbers');
  });
});

/** Computes nothing, but cannot be traced, so that a model with it trains through its layers' own gradients. */
class Opaque extends tf.layers.Layer {
  static className = 'Opaque';
  call = (inputs) => tf.clone([inputs].flat()[0]);
}

describeBackends([FAST_BACKEND], () => {
  test("the graph's step equals the layers' own, with stock batch norms and penalties", async () => {
    const run = async (...last) => {
      const penalty = { kernelRegularizer: tf.regularizers.l1l2({ l1: 0.01, l2: 0.1 }) };
      const layers = [
        stockBlock(),
        ghostConv({ name: 'ghost', filters: 8, seed: 1, ...penalty }),
        tf.layers.dense({
          name: 'dense',
          units: 8,
          kernelInitializer: tf.initializers.heUniform({ seed: 1 }),
          ...penalty,
        }),
        tf.layers.batchNormalization({ name: 'late', momentum: 0.8, gammaRegularizer: tf.regularizers.l2({ l2: 1 }) }),
      ];
      const model = smallDetector(tf.sequential({ layers: [...layers, ...last] }));
      return tenSteps(model, { optimizer: 'sgd', learningRate: 1e-3, calibrationBatches: 0 });
    };
    const [graph, taped] = [await run(), await run(new Opaque({}))];
    expect(graph.fallbackReason ?? '').not.toMatch(/lowering/);
    expect(largestDifference(graph.losses, taped.losses)).toBeLessThan(1e-5);
    for (const [name, values] of Object.entries(taped.weights))
      expect(largestDifference(graph.weights[name], values), name).toBeLessThan(1e-4);
  });

  test("a stock layer's constraint holds", async () => {
    const dense = tf.layers.dense({ name: 'dense', units: 8, kernelConstraint: 'nonNeg' });
    const { weights } = await tenSteps(smallDetector(dense), { emaDecay: 0 });
    expect(Math.min(...weights['dense/kernel'])).toBeGreaterThan(-1e-6);
  });
});
