import { boxAround, iou } from '../../src/boxes/box.js';
import { classCosts } from '../../src/heads/anchor/ota.js';
import { range, sum } from '../../src/support/numbers.js';

/** SimOTA as it is defined: every box against every candidate. */
export function plainOta(heads, candidates, targets) {
  const boxes = candidates.map((candidate) => boxAround(...heads[candidate.level].box(candidate)));
  const byClass = candidates.map((candidate) => classCosts(heads[candidate.level], candidate));
  const takers = candidates.map(() => []);

  const costs = targets.map(({ box, classId }, target) => {
    const overlaps = boxes.map((predicted) => iou(predicted, box));
    const cost = overlaps.map((overlap, index) => byClass[index][classId] - 3 * Math.log(overlap + 1e-8));
    const count = Math.max(1, Math.floor(sum(overlaps.sort((a, b) => b - a).slice(0, 10))));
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
