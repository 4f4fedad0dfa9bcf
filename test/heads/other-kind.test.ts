import * as tf from '@tensorflow/tfjs';
import { createDetector, exportOnnx, gradCam, historyToCsv, train } from 'tfjs-detection-layers';
import { expect, test } from 'vitest';
import { boxAround, clipBox } from '../../src/boxes/box.js';
import { heads } from '../../src/heads/index.js';
import { range, sigmoid, sum } from '../../src/support/numbers.js';
import { describeBackends, FAST_BACKEND } from '../support/backends.js';
import { describeUnless, unavailable } from '../support/needs.js';
import { runExport } from '../support/onnx.js';
import { BINS, pointDetector, pointHead } from '../support/point-head.js';
import { rectangleData, rectangleSample } from '../support/scenes.js';
import { largestDifference } from '../support/tensors.js';

heads.point = pointHead;

const [height, width] = [32, 48];
const picture = rectangleSample(1, width, height).readPixels();
const batch = () =>
  tf.tensor(
    Float32Array.from(picture.data, (value) => value / 255),
    [1, height, width, 3],
  );

/** The rows of the outputs that detect, from the head's formula in plain numbers. */
async function plainRows(model) {
  const [, fine, , coarse] = await Promise.all(model.apply(batch()).map((output) => output.array()));
  return [fine, coarse].flatMap(([map], level) =>
    map.flatMap((cells, row) =>
      cells.map((logits, column) => {
        const [left, top, right, bottom] = range(4).map((side) => {
          const weights = logits.slice(side * BINS, (side + 1) * BINS).map(Math.exp);
          return sum(weights.map((weight, bin) => weight * bin)) / sum(weights);
        });
        const box = [column + 0.5 + (right - left) / 2, row + 0.5 + (bottom - top) / 2, left + right, top + bottom];
        return [...box.map((cells) => cells * (8 << level)), ...logits.slice(4 * BINS).map(sigmoid)];
      }),
    ),
  );
}

describeBackends([FAST_BACKEND, 'webgpu'], () => {
  test('a head without anchors, objectness or suppression detects', async () => {
    const model = pointDetector();
    const all = (await plainRows(model)).flatMap(([x, y, w, h, ...scores]) =>
      scores.map((score, classId) => [...clipBox(boxAround(x, y, w, h), [0, 0, width, height]), score, classId]),
    );
    const levels = [...new Set(all.map((row) => row[4].toFixed(5)))].map(Number).sort((a, b) => b - a);
    const scoreThreshold = (levels[9] + levels[10]) / 2;
    const detector = await createDetector(model, { imageSize: [height, width], scoreThreshold });
    const found = (await detector.detect(picture)).map(({ box, score, classId }) => [...box, score, classId]);
    const expected = all.filter((row) => row[4] > scoreThreshold);
    expect(detector.fallbackReason).toBeUndefined();
    expect(found).toHaveLength(expected.length);
    for (const row of expected) expect(found.some((other) => largestDifference(row, other) < 1e-4)).toBe(true);
    detector.dispose();
  });
});

describeBackends([FAST_BACKEND], () => {
  test('it trains with its own loss, options and terms, and is explained', async () => {
    const model = pointDetector();
    const data = rectangleData(8, 2);
    const options = {
      epochs: 6,
      batchSize: 4,
      imageSize: 64,
      seed: 1,
      workers: 0,
      learningRate: 0.02,
      mosaicFreeEpochs: 6,
    };
    await expect(train(model, data, { ...options, loss: { objGain: 1 } })).rejects.toThrow(
      'The options are: overlapGain.',
    );
    const { history, warnings } = await train(model, data, { ...options, loss: { overlapGain: 10 } });
    const [first, last] = [history[0].loss, history.at(-1).loss];
    expect(last.box).toBeLessThan(first.box);
    expect(last.cls).toBeLessThan(first.cls);
    expect(last.late).toBe(1);
    expect(warnings).toEqual([]);
    expect(historyToCsv(history)).toMatch(/^epoch,box_loss,cls_loss,late_loss,learning_rate/);
    expect((await gradCam(model, picture, { elementwise: true })).values).toContain(1);
  });

  describeUnless(unavailable.onnxruntime, 'in onnxruntime', () => {
    test('it exports in its own layout, without the outputs that only its loss reads', async () => {
      const model = pointDetector();
      const rows = await plainRows(model);
      const { dims, data } = await runExport(model, batch(), 'output0');
      expect(dims).toEqual([1, 6, rows.length]);
      expect(
        largestDifference(
          data,
          range(6).flatMap((field) => rows.map((row) => row[field])),
        ),
      ).toBeLessThan(1e-4);

      const before = await exportOnnx(model, { imageSize: 32 });
      for (const weight of model.getLayer('head0_auxiliary').weights) weight.write(tf.onesLike(weight.read()));
      expect(await exportOnnx(model, { imageSize: 32 })).toEqual(before);
    });
  });
});
