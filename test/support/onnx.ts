import { createRequire } from 'node:module';
import * as tf from '@tensorflow/tfjs';
import { exportOnnx } from 'tfjs-detection-layers';
import { expect } from 'vitest';
import { describeDetector } from '../../src/models/detector-info.js';
import { readPredictions } from '../../src/targets/host/decode.js';
import { officialRows } from './anchor-outputs.js';
import { randomTensor } from './tensors.js';

/** Exports a model, and runs the export on a batch of NHWC images. */
export async function runExport(model, images, outputName = 'output') {
  const [batch, height, width] = images.shape;
  const ort = createRequire(import.meta.url)(process.env.ONNXRUNTIME_PATH);
  const session = await ort.InferenceSession.create(
    await exportOnnx(model, { imageSize: [height, width], dynamicBatch: batch > 1 }),
  );
  const planar = new ort.Tensor('float32', await tf.transpose(images, [0, 3, 1, 2]).data(), [batch, 3, height, width]);
  const { [outputName]: output } = await session.run({ images: planar });
  await session.release();
  return output;
}

export async function expectExportToMatch(model, [batch, height, width]) {
  const images = randomTensor([batch, height, width, 3], 1, 0, 1);
  const output = await runExport(model, images);
  const { levels, classes } = describeDetector(model);
  const heads = await readPredictions([model.apply(images)].flat(), levels);
  const fields = 5 + classes.length;
  const expected = Array.from({ length: batch }, (_, image) => officialRows(heads, image))
    .flat()
    .map((value, index) => (classes.length === 1 && index % fields === 5 ? 1 : value));
  expect(output.dims).toEqual([batch, expected.length / batch / fields, fields]);
  const errors = expected.map((value, i) => Math.abs(output.data[i] - value) / Math.max(1, Math.abs(value)));
  expect(errors.reduce((a, b) => Math.max(a, b))).toBeLessThan(1e-3);
}
