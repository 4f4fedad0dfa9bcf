import * as tf from '@tensorflow/tfjs';
import { connect, convBnAct, createModel, presets, profile, train } from 'tfjs-detection-layers';
import { expect, test } from 'vitest';
import { describeBackends, FAST_BACKEND } from '../support/backends.js';
import { rectangleData } from '../support/scenes.js';
import { readWeights } from '../support/tensors.js';

// torchvision's totals, less the last convolution and the classifier.
test.each([
  ['mobileNetV3Large', 5_483_032 - 155_520 - 2_511_080, 160],
  ['efficientNetB0', 5_288_548 - 412_160 - 1_281_000, 320],
])('%s has the published parameters', (backbone, params, channels) => {
  const model = createModel({ classes: 2, backbone, base: 'tiny' });
  const own = profile(model).layers.filter(({ name }) => /^(stem|block)/.test(name));
  expect(own.reduce((total, layer) => total + layer.params, 0)).toBe(params);
  const taps = ['up3_lateral', 'up4_lateral', 'spp'].map((name) => model.getLayer(name).input.shape[3]);
  expect(taps).toEqual([40, 112, channels]);
  model.dispose();
});

function backbone(image, { seed }) {
  let x = image;
  return [8, 2, 2].map((strides) => (x = connect(convBnAct({ filters: 8, kernelSize: 3, strides, seed }), x)));
}
const neck = (levels) => levels.map((x) => connect(tf.layers.conv2d({ filters: 8, kernelSize: 1 }), x));

test('a part of your own must give three maps', () => {
  expect(() => createModel({ classes: 2, backbone: (image) => [image] })).toThrow(
    /backbone must return a list of three/,
  );
});

describeBackends([FAST_BACKEND], () => {
  const variants = { ...presets, 'a backbone and a neck of your own': { backbone, neck, attention: 'se' } };
  test.each(Object.keys(variants))('%s trains for an epoch', async (name) => {
    const model = createModel({ ...variants[name], classes: 2, width: 0.03, seed: 1 });
    const kernel = () => model.layers[1].weights[0].read().array();
    const before = await kernel();
    const options = { epochs: 1, imageSize: 64, batchSize: 2, compile: false, workers: 0, calibrationBatches: 1 };
    const { metrics } = await train(model, rectangleData(2, 2), options);
    expect(await kernel()).not.toEqual(before);
    expect(metrics.images).toBe(2);
    model.dispose();
  });

  test.each(['yolov5', 'yolo26'])("%s trains by the 'paper' recipe with its backbone frozen", async (base) => {
    const model = createModel({ base, classes: 2, width: 0.1, attention: 'se', seed: 1 });
    const before = await readWeights(model);
    const options = { epochs: 2, imageSize: 64, batchSize: 2, accumulation: 1, workers: 0, seed: 1 };
    await train(model, rectangleData(2, 2), { ...options, recipe: 'paper', freeze: 'backbone' });
    const after = await readWeights(model);
    const hasMoved = (name) => String(after[name]) !== String(before[name]);
    expect(Object.keys(after).filter((name) => /^(stem0|p\d_(block|transition))/.test(name) && hasMoved(name))).toEqual(
      [],
    );
    expect(hasMoved('spp/cv1/conv/kernel')).toBe(true);
    model.dispose();
  });
});
