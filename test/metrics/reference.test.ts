import { accumulateCoco, evaluateCoco } from 'tfjs-detection-layers/metrics';
import { expect, test } from 'vitest';
import { describeMetricCases } from '../support/metric-cases.js';
import { largestDifference } from '../support/tensors.js';

const expectEqual = (actual, expected) => expect(largestDifference(actual.flat(), expected.flat())).toBeLessThan(1e-9);
const pick = (rows, ...keys) => rows.map((row) => keys.map((key) => row[key]));

describeMetricCases(({ groundTruth, detections, expected }) => {
  const score = (options) => accumulateCoco(groundTruth, detections, options).compute();

  test('matches pycocotools', () => {
    const { stats, perClass } = expected.coco;
    const result = evaluateCoco(groundTruth, detections);
    expectEqual(result.stats, stats);
    expectEqual([result.map50To95, result.map50, result.map75], stats.slice(0, 3));
    const labelled = perClass.filter(({ ap }) => ap >= 0);
    expect(pick(result.perClass, 'name')).toEqual(pick(labelled, 'name'));
    expectEqual(
      pick(result.perClass, 'ap50To95', 'ap50', 'ap75', 'averageRecall'),
      pick(labelled, 'ap', 'ap50', 'ap75', 'ar100'),
    );
  });

  test('matches the VOC evaluation', () => {
    const { iouThreshold: vocIouThreshold, perClass, withoutPlusOne } = expected.voc;
    const results = [true, false].map((vocPlusOne) => score({ protocol: 'voc', vocIouThreshold, vocPlusOne }));
    expectEqual(
      pick(
        results.map(({ voc }) => voc),
        'allPoint',
        'elevenPoint',
      ),
      pick([expected.voc, withoutPlusOne], 'allPoint', 'elevenPoint'),
    );
    expectEqual(
      pick(results[0].voc.perClass, 'allPoint', 'elevenPoint', 'truePositives', 'falsePositives'),
      pick(perClass, 'allPoint', 'elevenPoint', 'tp', 'fp'),
    );
    if (vocIouThreshold === 0.5) expectEqual([results[0].map50], [expected.voc.allPoint]);
  });

  test("matches YOLOv7's evaluation", () => {
    const { yolov7 } = expected;
    const results = [false, true].map((v5Metric) => score({ protocol: 'yolov7', v5Metric }));
    const [result] = results;
    expectEqual(pick(results, 'map50', 'map50To95'), pick([yolov7, yolov7.v5Metric], 'map50', 'map50_95'));
    expectEqual(pick([result], 'precision', 'recall', 'f1', 'confidence'), [
      yolov7.precision,
      yolov7.recall,
      yolov7.f1,
      yolov7.bestF1Confidence ?? 0,
    ]);
    // With no hit at all, the tool prints no classes. We list them with zeros.
    const rows = result.perClass.filter(() => result.map50 > 0);
    expectEqual(
      pick(rows, 'labels', 'precision', 'recall', 'f1', 'ap50', 'ap50To95'),
      pick(yolov7.perClass, 'labels', 'precision', 'recall', 'f1', 'ap50', 'ap50_95'),
    );
    for (const [key, curve] of Object.entries(yolov7.curves ?? {})) expectEqual(result.curves[key], curve);
    expect(result.confusionMatrix).toEqual(yolov7.confusionMatrixCorrected);
  });
});
