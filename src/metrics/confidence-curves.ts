import { mean, range, smallest } from '../support/numbers.js';
import { type ClassTable, rank } from './class-table.js';
import type { Protocol } from './protocols.js';

export const CONFIDENCES = range(1000).map((k) => k / 999);

/** Values at IoU 0.5 for each of the 1,000 confidence thresholds k / 999. */
export interface ConfidenceCurves {
  precision: number[];
  recall: number[];
  f1: number[];
}

export function confidenceCurves(table: ClassTable, protocol: Protocol): ConfidenceCurves {
  const scores: number[] = [];
  const query = { threshold: 0, areaRange: 0, maxDetections: protocol.maxDetections };
  const { hitRanks, labels } = rank(table, query, (row) => scores.push(table.scores[row]));
  const hitsAmong = Array<number>(scores.length + 1).fill(0);
  hitRanks.forEach((position, hit) => hitsAmong.fill(hit + 1, position, hitRanks[hit + 1]));

  const curves: ConfidenceCurves = { precision: [], recall: [], f1: [] };
  let kept = scores.length;
  for (const confidence of CONFIDENCES) {
    while (kept > 0 && scores[kept - 1] < confidence) kept--;
    let precision = kept > 0 ? hitsAmong[kept] / kept : Number(scores.length > 0);
    let recall = hitsAmong[kept] / labels;
    if (protocol.interpolateScores && kept > 0 && kept < scores.length) {
      const share = (scores[kept - 1] - confidence) / (scores[kept - 1] - scores[kept]);
      precision += share * (hitsAmong[kept + 1] / (kept + 1) - precision);
      recall += share * (hitsAmong[kept + 1] / labels - recall);
    }
    curves.precision.push(precision);
    curves.recall.push(recall);
    curves.f1.push((2 * precision * recall) / (precision + recall + 1e-16));
  }
  return curves;
}

/** The mean of several curves, point by point. With none, it is `length` zeros. */
export function meanCurve(curves: readonly number[][], length: number): number[] {
  return range(length).map((index) => mean(curves.map((curve) => curve[index])));
}

/** Where precision meets recall as the confidence rises, or where they come closest if they never cross. */
export function breakEvenPoint({ precision, recall }: ConfidenceCurves): { value: number; confidence: number } {
  const gaps = recall.map((value, k) => value - precision[k]);
  const crossing = gaps.findIndex((gap, k) => gap >= 0 && gaps[k + 1] < 0);
  const distances = gaps.map((gap, k) => (recall[k] > 0 ? Math.abs(gap) : Infinity));
  const k = crossing >= 0 ? crossing : distances.indexOf(smallest(distances));
  const share = crossing >= 0 ? gaps[k] / (gaps[k] - gaps[k + 1]) : 0;
  const at = (curve: number[]): number => curve[k] + (share && share * (curve[k + 1] - curve[k]));
  // Without a crossing, the lower of the two is what the model does reach in both.
  return { value: Math.min(at(precision), at(recall)), confidence: at(CONFIDENCES) };
}
