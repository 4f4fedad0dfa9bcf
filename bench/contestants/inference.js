import * as tf from '@tensorflow/tfjs';
import { compile, createDetector } from 'tfjs-detection-layers';
import { measure, settings } from '../measure.js';
import { buildModel, inputShape, randomImage, randomPixels, readAndDispose, startBackend } from '../setup.js';

const { route, precision, size } = settings;
const { device, notes } = await startBackend();
const model = buildModel();
const pixels = randomPixels();

async function prepare() {
  if (route === 'detector') {
    const image = randomImage();
    const detector = await createDetector(model, { imageSize: size });
    return () => detector.detect(image);
  }
  const runner = route === 'compiled' ? await compile(model, { inputShape, precision }) : model;
  if (runner.fallbackReason) throw new Error(runner.fallbackReason);
  return () => readAndDispose(tf.tidy(() => runner.predict(tf.tensor(pixels, inputShape))));
}

await measure(device, prepare, notes);
