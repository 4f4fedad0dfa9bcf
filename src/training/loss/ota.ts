// SimOTA label assignment (Ge et al., 2021), as YOLOv7 applies it to its candidates.
import { boxAround, iou, type LabelledBox } from '../../boxes/box.js';
import { BOX_FIELDS } from '../../boxes/nms.js';
import { decodeBox, type Head, offsetOf } from '../../detect/decode.js';
import { clamp, range, sigmoid, sum } from '../../support/numbers.js';
import type { Pairing } from './candidates.js';

const BEST_OVERLAPS = 10;
const OVERLAP_WEIGHT = 3;

/** For each class, the cross-entropy of a candidate's scores if that class were the true one. */
function classCosts(head: Head, candidate: Pairing): number[] {
  const at = offsetOf(head, candidate);
  const scores = range(head.fields - BOX_FIELDS).map((classId) => {
    const score = Math.sqrt(sigmoid(head.logits[at + BOX_FIELDS + classId]) * sigmoid(head.logits[at + 4]));
    return clamp(score, Number.MIN_VALUE, 1 - Number.EPSILON);
  });
  const asBackground = -sum(scores.map((score) => Math.log1p(-score)));
  return scores.map((score) => asBackground + Math.log1p(-score) - Math.log(score));
}

/** Keeps, of one image's candidates, those that predict each box best. Equal costs go to the earlier candidate. */
export function assignByOta(heads: readonly Head[], candidates: Pairing[], targets: readonly LabelledBox[]): Pairing[] {
  const boxes = candidates.map((candidate) => boxAround(...decodeBox(heads[candidate.level], candidate)));
  const byClass = candidates.map((candidate) => classCosts(heads[candidate.level], candidate));
  const takers = candidates.map((): number[] => []);

  const costs = targets.map(({ box, classId }, target) => {
    const overlaps = boxes.map((predicted) => iou(predicted, box));
    const cost = overlaps.map((overlap, index) => byClass[index][classId] - OVERLAP_WEIGHT * Math.log(overlap + 1e-8));
    const count = Math.max(1, Math.floor(sum(overlaps.sort((a, b) => b - a).slice(0, BEST_OVERLAPS))));
    const cheapest = range(candidates.length).sort((a, b) => cost[a] - cost[b]);
    for (const index of cheapest.slice(0, count)) takers[index].push(target);
    return cost;
  });

  return candidates.flatMap((candidate, index) => {
    if (takers[index].length === 0) return [];
    // A contested candidate goes to the cheapest of all boxes, even to one that did not take it.
    const contenders = takers[index].length === 1 ? takers[index] : range(targets.length);
    const winner = contenders.reduce((best, target) => (costs[target][index] < costs[best][index] ? target : best));
    return [{ ...candidate, target: targets[winner] }];
  });
}
