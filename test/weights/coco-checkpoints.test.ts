import { createRequire } from 'node:module';
import * as tf from '@tensorflow/tfjs';
import { createDetector, evaluate, exportOnnx } from 'tfjs-detection-layers';
import { MetricsAccumulator } from 'tfjs-detection-layers/metrics';
import { loadDataset, loadModel, readImage } from 'tfjs-detection-layers/node';
import { expect, test } from 'vitest';
import { nonMaxSuppression } from '../../src/boxes/nms.js';
import { readSample } from '../../src/data/dataset.js';
import { boxInSource } from '../../src/data/letterbox.js';
import { framePixels } from '../../src/detect/frames.js';
import { readMetadata } from '../../src/models/metadata.js';
import { range } from '../../src/support/numbers.js';
import { describeBackends, FAST_BACKEND } from '../support/backends.js';
import { describeUnless, describeWithShared, shared, unavailable } from '../support/needs.js';
import { largestDifference, readJson } from '../support/tensors.js';

const NAMES = ['yolov5n', 'yolov8n-coco', 'yolo11n-coco', 'yolo26n-coco'];
const SIDE = 320;

async function open(name) {
  const recorded = readJson(shared(`checkpoints/${name}.json`));
  const { nmsIou, scoreThreshold, multiLabel, maxDetections } = recorded.scoring;
  const selection = { scoreThreshold, multiLabel, maxDetections, ...(nmsIou && { iouThreshold: nmsIou }) };
  const settings = { ...selection, imageSize: SIDE, antialias: false };
  return { model: await loadModel(shared(`checkpoints/${name}.pt`)), recorded, settings };
}

async function samples() {
  const { train, val } = await loadDataset(shared('datasets/coco-sample'), { decodeAll: false });
  expect(train.length + val.length).toBe(60);
  return [...train, ...val];
}

function expectScores(metrics, { at320 }) {
  expect(Math.abs(metrics.map50 - at320.map50)).toBeLessThan(0.015);
  expect(Math.abs(metrics.map50To95 - at320.map50To95)).toBeLessThan(0.01);
}

async function expectListedBoxes(detect, { boxes }) {
  for (const [file, listed] of Object.entries(boxes)) {
    const found = await detect(await readImage(shared(`datasets/coco-sample/val2017/${file}`)));
    const best = found.filter(({ score }) => score > 0.25);
    expect(best.map(({ classId }) => classId)).toEqual(listed.map((box) => box.class));
    listed.forEach(({ box, score }, index) => {
      expect(largestDifference(best[index].box, box)).toBeLessThan(2);
      expect(Math.abs(best[index].score - score)).toBeLessThan(0.03);
    });
  }
}

/** Reads an export as the consumers of each official layout do. */
function selectFromExport({ dims: [, first, second], data }, settings) {
  if (second === 6) {
    const rows = range(first).map((row) => [...data.subarray(6 * row, 6 * row + 6)]);
    const boxes = rows.map((row) => ({ box: row.slice(0, 4), score: row[4], classId: row[5] }));
    return boxes.filter(({ score }) => score > settings.scoreThreshold);
  }
  const isAnchored = second === 85;
  const field = (row, index) => data[isAnchored ? row * second + index : index * second + row];
  const table = new Float32Array((isAnchored ? first : second) * 84);
  for (let row = 0; row < table.length / 84; row++) {
    for (let index = 0; index < 4; index++) table[row * 84 + index] = field(row, index);
    for (let id = 0; id < 80; id++)
      table[row * 84 + 4 + id] = isAnchored ? field(row, 4) * field(row, 5 + id) : field(row, 4 + id);
  }
  return nonMaxSuppression(table, 80, settings);
}

describeWithShared('checkpoints', 'models trained on COCO', () => {
  describeBackends(['tensorflow', 'wasm', 'webgpu'], (backend) => {
    const scoresAll = backend === FAST_BACKEND || process.env.SCORE_ON_EVERY_BACKEND;
    test.each(NAMES)(
      `%s finds the listed boxes${scoresAll ? ', and has its recorded mAP' : ''}`,
      async (name) => {
        const { model, recorded, settings } = await open(name);
        const { imageSize, spec } = readMetadata(model);
        expect([imageSize, spec.size, spec.width, spec.layerOptions]).toEqual([640, 'n', 1, undefined]);
        const detector = await createDetector(model, { ...settings, scoreThreshold: 0.25 });
        await expectListedBoxes(detector.detect, recorded);
        detector.dispose();
        if (scoresAll) expectScores(await evaluate(model, await samples(), { ...settings, batchSize: 1 }), recorded);
        model.dispose();
      },
      1_200_000,
    );
  });

  describeUnless(unavailable.onnxruntime, 'exported to ONNX', () => {
    describeBackends([FAST_BACKEND], () => {
      test.each(NAMES)('%s finds the listed boxes, and has its recorded mAP', async (name) => {
        const { model, recorded, settings } = await open(name);
        const ort = createRequire(import.meta.url)(process.env.ONNXRUNTIME_PATH);
        const session = await ort.InferenceSession.create(await exportOnnx(model, { imageSize: SIDE }));
        async function detect(picture) {
          const { image, letterbox } = framePixels(picture, settings);
          const planes = tf.tidy(() => tf.div(tf.transpose(tf.tensor(image.data, [SIDE, SIDE, 3]), [2, 0, 1]), 255));
          const images = new ort.Tensor('float32', await planes.data(), [1, 3, SIDE, SIDE]);
          planes.dispose();
          const found = selectFromExport((await session.run({ images })).output0, settings);
          return found.map((detection) => ({ ...detection, box: boxInSource(detection.box, letterbox) }));
        }
        await expectListedBoxes(detect, recorded);
        const accumulator = new MetricsAccumulator({ classes: 80, multiLabel: true });
        for (const sample of await samples()) {
          const { width, height, objects: labels } = sample;
          accumulator.update({ width, height, labels, detections: await detect(await readSample(sample)) });
        }
        expectScores(accumulator.compute(), recorded);
        await session.release();
        model.dispose();
      });
    });
  });
});
