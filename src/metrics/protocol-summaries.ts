// The figures that only one protocol reports.
import { mean } from '../support/numbers.js';
import { type ClassTable, rank, tabulate } from './class-table.js';
import type { MatchSettings } from './match.js';
import { IOU_THRESHOLDS, protocols } from './protocols.js';
import { type Ranking, recallSamples, stepPrecision } from './ranking.js';
import type { ImageRecord } from './records.js';

export const cocoStatNames = (limit = protocols.coco.maxDetections): string[] =>
  `AP AP50 AP75 APs APm APl AR1 AR10 AR${limit} ARs ARm ARl`.split(' ');

/** pycocotools' twelve numbers, in its order. -1 means that there was nothing to average. */
export function cocoStats(tables: readonly ClassTable[], limit: number): number[] {
  const rankings = (areaRange: number, maxDetections: number): Ranking[][] =>
    tables
      .filter((table) => table.labels[areaRange] > 0)
      .map((table) => IOU_THRESHOLDS.map((_, threshold) => rank(table, { threshold, areaRange, maxDetections })));
  const average = (values: number[]): number => (values.length > 0 ? mean(values) : -1);
  const precision = (list: Ranking[]): number => average(list.map(protocols.coco.averagePrecision));
  const recall = (list: Ranking[]): number => average(list.map(({ hitRanks, labels }) => hitRanks.length / labels));

  const [all, ...bySize] = [0, 1, 2, 3].map((areaRange) => rankings(areaRange, limit));
  const atIou = (threshold: number): Ranking[] => all.map((list) => list[IOU_THRESHOLDS.indexOf(threshold)]);
  const sizes = bySize.map((list) => list.flat());
  return [
    ...[all.flat(), atIou(0.5), atIou(0.75), ...sizes].map(precision),
    ...[rankings(0, 1).flat(), rankings(0, 10).flat(), all.flat(), ...sizes].map(recall),
  ];
}

/** The VOC challenge's two kinds of AP, at one IoU. */
export interface VocSummary {
  iouThreshold: number;
  /** The exact area under the curve: VOC 2010 onwards. */
  allPoint: number;
  /** VOC 2007. */
  elevenPoint: number;
  perClass: { classId: number; allPoint: number; elevenPoint: number; truePositives: number; falsePositives: number }[];
}

export function vocSummary(
  images: readonly ImageRecord[],
  classCount: number,
  settings: MatchSettings,
  iouThreshold: number,
): VocSummary {
  const perClass = tabulate(images, classCount, { ...settings, thresholds: [iouThreshold] }).flatMap(
    (table, classId) => {
      if (table.labels[0] === 0) return [];
      const ranking = rank(table, { threshold: 0, areaRange: 0, maxDetections: Infinity });
      const truePositives = ranking.hitRanks.length;
      const elevenPoint = mean(stepPrecision(ranking, recallSamples(11)));
      return {
        classId,
        allPoint: settings.averagePrecision(ranking),
        elevenPoint,
        truePositives,
        falsePositives: ranking.detections - truePositives,
      };
    },
  );
  const [allPoint, elevenPoint] = (['allPoint', 'elevenPoint'] as const).map((key) =>
    mean(perClass.map((row) => row[key])),
  );
  return { iouThreshold, allPoint, elevenPoint, perClass };
}
