import { largest, mean } from '../support/numbers.js';
import { type ClassTable, rank, tabulate } from './class-table.js';
import {
  breakEvenPoint,
  type ConfidenceCurves,
  confidenceCurves,
  CONFIDENCES,
  meanCurve,
} from './confidence-curves.js';
import { type ClassCount, confusionMatrix, countedDetections, countingErrors } from './counting.js';
import { cocoStats, type VocSummary, vocSummary } from './protocol-summaries.js';
import { IOU_THRESHOLDS, type Protocol, type ProtocolName } from './protocols.js';
import { RECALL_SAMPLES } from './ranking.js';
import type { ImageRecord } from './records.js';
import { matchSettingsOf, type MetricsSettings } from './settings.js';

/** One class's results. */
export interface ClassMetrics {
  classId: number;
  name: string;
  labels: number;
  ap50: number;
  ap75: number;
  ap50To95: number;
  /** The highest recall, averaged over the ten IoU thresholds. */
  averageRecall: number;
  /** These three are read at the overall `confidence`. */
  precision: number;
  recall: number;
  f1: number;
  /** Precision at IoU 0.5 for the recalls 0, 0.01, ... 1. */
  prCurve: number[];
  curves: ConfidenceCurves;
}

/** Every overall figure is a mean over the classes that have labels, and 0 if there are none. */
export interface Metrics {
  protocol: ProtocolName;
  images: number;
  classes: string[];
  map50: number;
  map75: number;
  map50To95: number;
  /** The confidence threshold with the best F1 at IoU 0.5. The next three figures are read there. */
  confidence: number;
  precision: number;
  recall: number;
  f1: number;
  /** The classes that have labels. */
  perClass: ClassMetrics[];
  /** Precision at IoU 0.5 for the recalls 0, 0.01, ... 1. */
  prCurve: number[];
  curves: ConfidenceCurves;
  /** Where mean precision equals mean recall. */
  breakEven: { value: number; confidence: number };
  /** The next two take the detections above this score. */
  countThreshold: number;
  /** Counts by [predicted][true] class, with the background last. */
  confusionMatrix: number[][];
  counting: ClassCount[];
  /** COCO protocol only: the detections that were scored in each image and class. */
  maxDetectionsPerClass?: number;
  /** COCO protocol only: pycocotools' twelve numbers in its order, with -1 where there was nothing to average. */
  stats?: number[];
  /** VOC protocol only. */
  voc?: VocSummary;
}

type AveragePrecisions = Pick<ClassMetrics, 'ap50' | 'ap75' | 'ap50To95' | 'averageRecall' | 'prCurve'>;

function averagePrecisions(table: ClassTable, protocol: Protocol): AveragePrecisions {
  const { maxDetections } = protocol;
  const rankings = IOU_THRESHOLDS.map((_, threshold) => rank(table, { threshold, areaRange: 0, maxDetections }));
  const values = rankings.map((ranking) => protocol.averagePrecision(ranking));
  return {
    ap50: values[0],
    ap75: values[IOU_THRESHOLDS.indexOf(0.75)],
    ap50To95: mean(values),
    averageRecall: mean(rankings.map(({ hitRanks, labels }) => hitRanks.length / labels)),
    prCurve: protocol.precisionCurve(rankings[0]),
  };
}

export function summarize(images: readonly ImageRecord[], settings: MetricsSettings): Metrics {
  const { classes, countThreshold } = settings;
  const protocol = matchSettingsOf(settings, images);
  const counted = images.map((image) => countedDetections(image, settings));
  const tables = tabulate(images, classes.length, protocol);
  const labelled = [...tables.keys()].filter((classId) => tables[classId].labels[0] > 0);
  const classCurves = labelled.map((classId) => confidenceCurves(tables[classId], protocol));
  const overall = (key: keyof ConfidenceCurves): number[] =>
    meanCurve(
      classCurves.map((curves) => curves[key]),
      CONFIDENCES.length,
    );
  const curves = { precision: overall('precision'), recall: overall('recall'), f1: overall('f1') };

  const best = curves.f1.indexOf(largest(curves.f1));
  const atBest = ({ precision, recall, f1 }: ConfidenceCurves): Record<keyof ConfidenceCurves, number> => ({
    precision: precision[best],
    recall: recall[best],
    f1: f1[best],
  });
  const perClass = labelled.map((classId, index): ClassMetrics => ({
    classId,
    name: classes[classId],
    labels: tables[classId].labels[0],
    ...atBest(classCurves[index]),
    ...averagePrecisions(tables[classId], protocol),
    curves: classCurves[index],
  }));

  return {
    protocol: settings.protocol,
    images: images.length,
    classes: [...classes],
    map50: mean(perClass.map((row) => row.ap50)),
    map75: mean(perClass.map((row) => row.ap75)),
    map50To95: mean(perClass.map((row) => row.ap50To95)),
    confidence: CONFIDENCES[best],
    ...atBest(curves),
    perClass,
    prCurve: meanCurve(
      perClass.map((row) => row.prCurve),
      RECALL_SAMPLES.length,
    ),
    curves,
    breakEven: breakEvenPoint(curves),
    countThreshold,
    confusionMatrix: confusionMatrix(images, counted, classes.length),
    counting: countingErrors(images, counted, classes),
    ...(settings.protocol === 'coco' && {
      maxDetectionsPerClass: protocol.maxDetections,
      stats: cocoStats(tables, protocol.maxDetections),
    }),
    ...(settings.protocol === 'voc' && { voc: vocSummary(images, classes.length, protocol, settings.vocIouThreshold) }),
  };
}
