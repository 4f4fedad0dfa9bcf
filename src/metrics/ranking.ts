import { range } from '../support/numbers.js';

/** A class's detections at one IoU threshold, by falling score, reduced to all that precision and recall need. */
export interface Ranking {
  /** The position, from 1, of each hit. */
  hitRanks: number[];
  detections: number;
  labels: number;
}

/** k * step and not k / count: the two differ in the last bit, and the reference tools use this one. */
export const recallSamples = (count: number): number[] => range(count).map((k) => k * (1 / (count - 1)));

export const RECALL_SAMPLES = recallSamples(101);

/** For each hit, the best precision at or after it. */
export function precisionEnvelope({ hitRanks }: Ranking): number[] {
  const envelope = hitRanks.map((rank, hit) => (hit + 1) / rank);
  for (let hit = envelope.length - 2; hit >= 0; hit--) envelope[hit] = Math.max(envelope[hit], envelope[hit + 1]);
  return envelope;
}

/** The envelope at the first hit whose recall reaches each sample, or 0 past the last. */
export function stepPrecision(ranking: Ranking, samples = RECALL_SAMPLES): number[] {
  const envelope = precisionEnvelope(ranking);
  let hit = 0;
  return samples.map((recall) => {
    while (hit < envelope.length && (hit + 1) / ranking.labels < recall) hit++;
    return hit < envelope.length ? envelope[hit] : 0;
  });
}

/** The envelope at the first hit past each sample. After the last hit it falls to 0 in a straight line. */
export function slopedPrecision(ranking: Ranking, closingRecall: (finalRecall: number) => number): number[] {
  const envelope = precisionEnvelope(ranking);
  const hits = envelope.length;
  const finalRecall = hits / ranking.labels;
  const end = closingRecall(finalRecall);
  let hit = 0;
  return RECALL_SAMPLES.map((recall) => {
    while (hit < hits && (hit + 1) / ranking.labels <= recall) hit++;
    if (hit < hits) return envelope[hit];
    return hits === 0 || recall >= end ? 0 : ((hits / ranking.detections) * (end - recall)) / (end - finalRecall);
  });
}

export function trapezoidMean(samples: readonly number[]): number {
  let area = 0;
  for (let k = 1; k < samples.length; k++) area += (samples[k - 1] + samples[k]) / 2;
  return area / (samples.length - 1);
}
