import * as tf from '@tensorflow/tfjs';
import { createModel, ghostConv, presets, profile } from 'tfjs-detection-layers';
import { expect, test } from 'vitest';
import { fixture } from '../support/needs.js';
import { presetNamed } from '../support/reference-models.js';
import { readJson } from '../support/tensors.js';

const { cases, imageSize } = readJson(fixture('counts.json'));

test.each(cases)('$name with $numClasses classes has the published counts', ({ name, numClasses, training }) => {
  const model = createModel({ ...presetNamed(name), classes: numClasses });
  const { params, macs } = profile(model, { imageSize });
  expect([params, macs, model.countParams() - params]).toEqual([
    training.trainableParams,
    training.convMacs,
    training.batchNormStatistics,
  ]);
  model.dispose();
});

test('the counts cover every preset of YOLOv7', () => {
  // The two presets with other backbones are our own design, and have no reference.
  const fromPapers = Object.values(presets).filter(({ base, backbone }) => !backbone && !/^yolov[58]/.test(base));
  expect(new Set(cases.map(({ name }) => presetNamed(name)))).toEqual(new Set(fromPapers));
});

test("the paper's wording, with two GhostConvs in each neck ELAN, is an option", () => {
  expect(profile(createModel({ ...presets.ltcb4, classes: 2, ghostNeckElan: 'both' })).params).toBe(34_247_422);
});

test('stock layers and nested models count too, frozen or not', () => {
  const inner = tf.sequential({
    layers: [
      tf.layers.conv2d({ name: 'stock', filters: 4, kernelSize: 3, padding: 'same', inputShape: [null, null, 3] }),
    ],
  });
  const model = tf.sequential({
    layers: [
      inner,
      ghostConv({ name: 'ghost', filters: 8, strides: 2, trainable: false }),
      tf.layers.globalAveragePooling2d({ name: 'pool' }),
      tf.layers.dense({ name: 'dense', units: 2 }),
    ],
  });
  expect(profile(model, { imageSize: [6, 10] }).layers).toMatchObject([
    { name: 'stock', outputShape: [1, 6, 10, 4], params: 108 + 4, macs: 60 * 108 },
    { name: 'ghost', outputShape: [1, 3, 5, 8], params: 16 + 100 + 16, macs: 15 * (16 + 100) },
    { name: 'pool', outputShape: [1, 8], params: 0, macs: 0 },
    { name: 'dense', outputShape: [1, 2], params: 18, macs: 16 },
  ]);
});
