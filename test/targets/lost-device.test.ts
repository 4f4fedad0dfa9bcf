// In a file of its own, since it ends the process's WebGPU device.
import * as tf from '@tensorflow/tfjs';
import { compile, createDetector } from 'tfjs-detection-layers';
import { useBackend } from 'tfjs-detection-layers/node';
import { expect, test } from 'vitest';
import { describeUnless, unavailable } from '../support/needs.js';
import { rectangleSample } from '../support/scenes.js';
import { smallDetector } from '../support/small-detector.js';

describeUnless(unavailable.webgpu, 'on webgpu', () => {
  test('a lost device throws, and never gives zeros', async () => {
    await useBackend('webgpu');
    const model = smallDetector();
    const detector = await createDetector(model, { imageSize: 32 });
    const compiled = await compile(model, { inputShape: [1, 32, 32, 3] });
    const { device } = tf.backend();
    device.destroy();
    await device.lost;
    await expect(detector.detect(rectangleSample(1).readPixels())).rejects.toThrow(/the device was lost/);
    expect(() => compiled.predict(tf.zeros([1, 32, 32, 3]))).toThrow(/the device was lost/);
  });
});
