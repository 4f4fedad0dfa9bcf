import { fromBinary } from '@bufbuild/protobuf';
import * as tf from '@tensorflow/tfjs';
import { Block, coordAttention, createDetector, createModel, exportOnnx, ops, presets } from 'tfjs-detection-layers';
import { describe, expect, test } from 'vitest';
import { boxAround, clipBox, shorterSide } from '../../src/boxes/box.js';
import { ModelProtoSchema } from '../../src/targets/onnx/schema.generated.js';
import { describeBackends, FAST_BACKEND } from '../support/backends.js';
import { calibrate } from '../support/compiling.js';
import { FORMS, headedDetector } from '../support/headed-detector.js';
import { describeUnless, unavailable } from '../support/needs.js';
import { runOnnx } from '../support/onnx.js';
import { largestDifference, randomTensor } from '../support/tensors.js';

const pairs = (box, scores) => scores.map((score, classId) => [...box, score, classId]);
const YOLOV5 = {
  head: 'plainAnchor',
  anchors: [
    [
      [8, 8],
      [9, 14],
    ],
    [
      [24, 24],
      [30, 20],
    ],
  ],
};

/** Each layout's spec, its shape for so many points and 2 classes, and how a consumer reads (corners, score, class). */
const LAYOUTS = {
  YOLOv5: [
    YOLOV5,
    (points) => [2 * points, 7],
    (rows) =>
      rows.flatMap((row) =>
        pairs(
          boxAround(...row),
          row.slice(5).map((score) => score * row[4]),
        ),
      ),
  ],
  YOLOv8: [
    FORMS['one-to-many'],
    (points) => [6, points],
    (fields) =>
      fields[0]
        .map((_, at) => fields.map((field) => field[at]))
        .flatMap((row) => pairs(boxAround(...row), row.slice(4))),
  ],
  YOLO26: [FORMS['both heads'], (points) => [Math.min(300, points), 6], (rows) => rows],
};

async function metadataOf(spec, options) {
  const { metadataProps } = fromBinary(ModelProtoSchema, await exportOnnx(headedDetector(spec), options));
  return Object.fromEntries(metadataProps.map(({ key, value }) => [key, value]));
}

describeBackends([FAST_BACKEND], () => {
  describeUnless(unavailable.onnxruntime, 'in onnxruntime', () => {
    describe.each(Object.entries(LAYOUTS))('%s', (name, [spec, shapeFor, read]) => {
      test.each([
        [{ imageSize: [32, 48] }, [[1, 32, 48]]],
        [
          { dynamicBatch: true, dynamicSize: true },
          [
            [2, 48, 16],
            [1, 112, 144],
          ],
        ],
      ])('exported with %j gives what the detector finds', async (options, shapes) => {
        const model = calibrate(headedDetector({ ...spec, middle: coordAttention({ seed: 1 }) }), [2, 64, 64, 3]);
        // With one bin, biases near 0 would turn most boxes inside out.
        for (const weight of model.weights)
          if (weight.originalName.endsWith('box/2/bias')) weight.write(tf.add(weight.read(), 2));
        const bytes = await exportOnnx(model, options);
        for (const [batch, height, width] of shapes) {
          const images = tf.div(tf.round(randomTensor([batch, height, width, 3], 1, 0, 255)), 255);
          const { dims, data } = (await runOnnx(bytes, images)).output0;
          expect(dims).toEqual([batch, ...shapeFor((5 * height * width) / 16 ** 2)]);

          const everyBox = { scoreThreshold: 0, iouThreshold: 1, multiLabel: true, compile: false };
          const found = await (await createDetector(model, { imageSize: [height, width], ...everyBox })).detect(images);
          tf.util.toNestedArray(dims, data).forEach((table, image) => {
            const rows = read(table);
            const ranked = rows.toSorted((a, b) => b[4] - a[4]);
            if (name === 'YOLO26') expect(rows).toEqual(ranked);
            const clipped = ranked.map((row) => [...clipBox(row, [0, 0, width, height]), ...row.slice(4)]);
            const best = clipped.filter((row) => shorterSide(row) > 0).slice(0, 10);
            expect(best.length).toBeGreaterThan(3);
            const expected = found[image]
              .slice(0, best.length)
              .flatMap(({ box, score, classId }) => [...box, score, classId]);
            expect(largestDifference(best.flat(), expected)).toBeLessThan(2e-3);
          });
        }
      });
    });

    test.each([
      { base: 'yolo11', size: 'n', attention: 'cbam' },
      { ...presets.ltcb, width: 0.05 },
    ])('%j gives the same with an open size as with a fixed one', async (spec) => {
      const model = calibrate(createModel({ ...spec, classes: 2, seed: 1 }), [2, 64, 96, 3]);
      const images = randomTensor([1, 96, 64, 3], 1, 0, 1);
      const run = async (options) => Object.values(await runOnnx(await exportOnnx(model, options), images))[0];
      const [open, fixed] = [await run({ dynamicSize: true }), await run({ imageSize: [96, 64] })];
      expect(open.dims).toEqual(fixed.dims);
      expect(largestDifference(open.data, fixed.data)).toBeLessThan(1e-2);
      model.dispose();
    });
  });

  test("the metadata is in Python's notation", async () => {
    const classes = ["it's", 'a\\b\n"Grün"'];
    const names = String.raw`{0: 'it\'s', 1: 'a\\b\u000a"Grün"'}`;
    expect(await metadataOf({ ...YOLOV5, classes }, { imageSize: 32 })).toEqual({ stride: '16', names });
    expect(await metadataOf({ classes }, { imageSize: [32, 48] })).toMatchObject({
      names,
      stride: '16',
      imgsz: '[32, 48]',
      task: 'detect',
      batch: '1',
      channels: '3',
      end2end: 'False',
    });
    expect((await metadataOf(FORMS['both heads'], { imageSize: 32 })).end2end).toBe('True');
  });

  test('dynamicSize refuses a model that is another at each size', async () => {
    class Stretch extends Block {
      static className = 'Stretch';

      forward(_, [x]) {
        return x.height === null ? x : ops.resize(ops.resize(x, 3, 3), x.height, x.width);
      }
    }
    await expect(exportOnnx(headedDetector({ middle: new Stretch({}, {}) }), { dynamicSize: true })).rejects.toThrow(
      'dynamicSize must be false',
    );
  });
});
