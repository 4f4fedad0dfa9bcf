// The one place where detections are paired with labels. The protocols only configure it.
import { measured, overlap } from './overlap.js';
import type { Protocol } from './protocols.js';
import { BOX_STRIDE, CROWD, type DetectionList, type ImageRecord } from './records.js';

export type AreaRange = readonly [min: number, max: number];
export const ANY_AREA: AreaRange = [0, 1e10];

export interface MatchSettings extends Protocol {
  /** Rising, and at most 16. */
  thresholds: readonly number[];
  areaRanges: readonly AreaRange[];
}

/**
 * Bit t says that a detection is a hit at threshold t, and bit DROPPED + t that it does not count there.
 * With neither set, it is a false positive.
 */
export type Outcomes = Uint32Array;
export const DROPPED = 16;

export interface ImageMatches {
  /** For each detection, its outcomes in each area range. */
  outcomes: Outcomes;
  /** Each detection's place by score, from 0, among those of its class in this image. */
  places: Int32Array;
}

/** Whether a label is one that a detector is expected to find. */
export function counts({ labels }: ImageRecord, label: number, [min, max]: AreaRange): boolean {
  return labels.flags[label] === 0 && labels.areas[label] >= min && labels.areas[label] <= max;
}

interface Candidate {
  label: number;
  overlap: number;
}

/** The best label that is still free, preferring those that count. The last of equals wins. */
function bestFree(
  candidates: Candidate[],
  bit: number,
  threshold: number,
  taken: Uint16Array,
  counted: boolean[],
): Candidate | undefined {
  let best: Candidate | undefined;
  for (const candidate of candidates) {
    if (candidate.overlap < threshold || taken[candidate.label] & bit) continue;
    const sameKind = best && counted[candidate.label] === counted[best.label];
    if (!best || (sameKind ? candidate.overlap >= best.overlap : counted[candidate.label])) best = candidate;
  }
  return best;
}

/** Settles one detection at every threshold, and marks the labels that it takes. */
function settle(
  candidates: Candidate[],
  image: ImageRecord,
  settings: MatchSettings,
  taken: Uint16Array,
  counted: boolean[],
): number {
  const { thresholds, fallBack, rematch, strictThreshold } = settings;
  const closest = candidates.reduce((a, b) => (b.overlap > a.overlap ? b : a));
  let outcome = 0;
  for (let t = 0; t < thresholds.length; t++) {
    const bit = 1 << t;
    const match = fallBack ? bestFree(candidates, bit, thresholds[t], taken, counted) : closest;
    if (!match || match.overlap < thresholds[t] || (strictThreshold && match.overlap === thresholds[t])) continue;
    const free = rematch || t === 0 ? !(taken[match.label] & bit) : outcome & 1;
    if (!counted[match.label]) outcome |= bit << DROPPED;
    else if (free) outcome |= bit;
    if (image.labels.flags[match.label] === 0) taken[match.label] |= bit;
  }
  return outcome;
}

export function matchImage(image: ImageRecord, settings: MatchSettings): ImageMatches {
  const { labels, detections } = image;
  const { areaRanges, thresholds, pixelMargin } = settings;
  const labelBoxes = measured(labels.coordinates, image, settings);
  const boxes = measured(detections.coordinates, image, settings);
  const { scores, classIds } = detections;
  const everyThreshold = (1 << thresholds.length) - 1;

  const labelsByClass = new Map<number, number[]>();
  labels.classIds.forEach((classId, label) => {
    if (labels.flags[label] === CROWD && !settings.keepCrowds) return;
    if (!labelsByClass.get(classId)?.push(label)) labelsByClass.set(classId, [label]);
  });
  const taken = areaRanges.map(() => new Uint16Array(labels.flags.length));
  const counted = areaRanges.map((areas) => Array.from(labels.flags, (_, label) => counts(image, label, areas)));

  const outcomes = new Uint32Array(scores.length * areaRanges.length);
  const places = new Int32Array(scores.length);
  const seen: number[] = [];
  for (const detection of byFallingScore(detections)) {
    const classId = classIds[detection];
    places[detection] = seen[classId] ?? 0;
    seen[classId] = places[detection] + 1;
    if (places[detection] >= settings.maxDetections) continue;

    const candidates: Candidate[] = [];
    for (const label of labelsByClass.get(classId) ?? []) {
      const value = overlap(boxes, detection, labelBoxes, label, pixelMargin, labels.flags[label] === CROWD);
      if (value >= thresholds[0]) candidates.push({ label, overlap: value });
    }
    const area = boxes[detection * BOX_STRIDE + 4];
    for (let range = 0; range < areaRanges.length; range++) {
      let outcome = candidates.length > 0 ? settle(candidates, image, settings, taken[range], counted[range]) : 0;
      if (area < areaRanges[range][0] || area > areaRanges[range][1]) outcome |= (everyThreshold & ~outcome) << DROPPED;
      outcomes[detection * areaRanges.length + range] = outcome;
    }
  }
  return { outcomes, places };
}

/** Indices by falling score, then by rising order, then as given. */
export function byFallingScore({ scores, orders }: Pick<DetectionList, 'scores' | 'orders'>): number[] {
  const order: number[] = [];
  for (let index = 0; index < scores.length; index++) order.push(index);
  return order.sort((a, b) => scores[b] - scores[a] || orders[a] - orders[b]);
}
