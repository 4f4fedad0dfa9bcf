import { createRequire } from 'node:module';
import * as tf from '@tensorflow/tfjs';
import { exportOnnx } from 'tfjs-detection-layers';
import { expect } from 'vitest';
import { heads } from '../../src/heads/index.js';
import { describeDetector } from '../../src/models/detector-info.js';
import { readPredictions } from '../../src/targets/host/decode.js';
import { officialRows } from './anchor-outputs.js';
import { randomTensor } from './tensors.js';

/** The outputs of an export, by name, for a batch of NHWC images. */
export async function runOnnx(bytes, images) {
  const planar = tf.transpose(images, [0, 3, 1, 2]);
  const ort = createRequire(import.meta.url)(process.env.ONNXRUNTIME_PATH);
  const session = await ort.InferenceSession.create(bytes);
  const outputs = await session.run({ images: new ort.Tensor('float32', await planar.data(), planar.shape) });
  await session.release();
  return outputs;
}

/** Exports a model, and runs the export on a batch of NHWC images. */
export async function runExport(model, images, outputName = 'output') {
  const [batch, height, width] = images.shape;
  const bytes = await exportOnnx(model, { imageSize: [height, width], dynamicBatch: batch > 1 });
  return (await runOnnx(bytes, images))[outputName];
}

export async function expectExportToMatch(model, [batch, height, width]) {
  const images = randomTensor([batch, height, width, 3], 1, 0, 1);
  const { levels, classes, head } = describeDetector(model);
  const output = await runExport(model, images, head === heads.anchor ? 'output' : 'output0');
  const predictions = await readPredictions([model.apply(images)].flat(), levels);
  const fields = 5 + classes.length;
  const expected = Array.from({ length: batch }, (_, image) => officialRows(predictions, image))
    .flat()
    .map((value, index) => (classes.length === 1 && index % fields === 5 ? 1 : value));
  expect(output.dims).toEqual([batch, expected.length / batch / fields, fields]);
  const errors = expected.map((value, i) => Math.abs(output.data[i] - value) / Math.max(1, Math.abs(value)));
  expect(errors.reduce((a, b) => Math.max(a, b))).toBeLessThan(1e-3);
}
