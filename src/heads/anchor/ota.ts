// SimOTA label assignment (Ge et al., 2021), as YOLOv7 applies it to its candidates.
// The definition compares every box with every candidate. But a pair that does not overlap costs only what its class
// does, so the same result comes from the overlapping pairs and a short list for each class.
import { type Box, boxAround, iou, type LabelledBox } from '../../boxes/box.js';
import { BoxGrid } from '../../boxes/box-grid.js';
import { getOrInsert, groupBy } from '../../support/collections.js';
import { clamp, range, sigmoid, sum } from '../../support/numbers.js';
import type { Predictions } from '../../targets/host/decode.js';
import type { Pairing } from './candidates.js';
import { BOX_FIELDS, OBJECTNESS } from './detection-head.js';

const BEST_OVERLAPS = 10;
const OVERLAP_WEIGHT = 3;

/** In a crowd, many candidates are one prediction, paired with different boxes. */
interface Prediction {
  box: Box;
  classCosts: number[];
  /** Their indices, rising. */
  candidates: number[];
}

interface Match {
  prediction: Prediction;
  target: number;
  overlap: number;
  cost: number;
}

/** For each class, the cross-entropy of a candidate's scores if that class were the true one. */
export function classCosts(output: Predictions, candidate: Pairing): number[] {
  const at = output.offsetOf(candidate);
  const objectness = sigmoid(output.logits[at + OBJECTNESS]);
  const scores = range(output.level.classCount).map((classId) => {
    const score = Math.sqrt(sigmoid(output.logits[at + BOX_FIELDS + classId]) * objectness);
    return clamp(score, Number.MIN_VALUE, 1 - Number.EPSILON);
  });
  const asBackground = -sum(scores.map((score) => Math.log1p(-score)));
  return scores.map((score) => asBackground + Math.log1p(-score) - Math.log(score));
}

const costOf = ({ classCosts }: Prediction, classId: number, overlap: number): number =>
  classCosts[classId] - OVERLAP_WEIGHT * Math.log(overlap + 1e-8);

function predictionsOf(outputs: readonly Predictions[], candidates: Pairing[]): Prediction[] {
  const keyOf = (candidate: Pairing): number =>
    outputs[candidate.level].offsetOf(candidate) * outputs.length + candidate.level;
  return Array.from(groupBy(candidates.keys(), (index) => keyOf(candidates[index])).values(), (alike) => {
    const candidate = candidates[alike[0]];
    const output = outputs[candidate.level];
    const box = output.box(candidate);
    return {
      box: boxAround(box[0], box[1], box[2], box[3]),
      classCosts: classCosts(output, candidate),
      candidates: alike,
    };
  });
}

/** The start of the sorted list, without sorting the rest. No box takes more candidates than this. */
function firstFew(matches: Match[], compare: (a: Match, b: Match) => number): Match[] {
  const few: Match[] = [];
  for (const match of matches) {
    let place = few.length;
    while (place > 0 && compare(match, few[place - 1]) < 0) place--;
    if (place < BEST_OVERLAPS) few.splice(place, 0, match);
    if (few.length > BEST_OVERLAPS) few.pop();
  }
  return few;
}

const cheapestFew = (matches: Match[]): Match[] =>
  firstFew(matches, (a, b) => a.cost - b.cost || a.prediction.candidates[0] - b.prediction.candidates[0]);

/** A box takes its cheapest candidates, as many as the sum of its best overlaps. */
function claimedCandidates(matches: Match[]): number[] {
  const eachCandidate = (few: Match[]): { match: Match; index: number }[] =>
    few.flatMap((match) => match.prediction.candidates.slice(0, BEST_OVERLAPS).map((index) => ({ match, index })));
  const closest = eachCandidate(firstFew(matches, (a, b) => b.overlap - a.overlap)).slice(0, BEST_OVERLAPS);
  const count = Math.max(1, Math.floor(sum(closest.map(({ match }) => match.overlap))));
  return eachCandidate(cheapestFew(matches))
    .sort((a, b) => a.match.cost - b.match.cost || a.index - b.index)
    .slice(0, count)
    .map(({ index }) => index);
}

/** Keeps, of one image's candidates, those that predict each box best. Equal costs go to the earlier candidate. */
export function assignByOta(
  outputs: readonly Predictions[],
  candidates: Pairing[],
  targets: readonly LabelledBox[],
): Pairing[] {
  const predictions = predictionsOf(outputs, candidates);
  const grid = new BoxGrid<Prediction>([...predictions, ...targets]);
  for (const prediction of predictions) grid.add(prediction.box, prediction);
  const claims = candidates.map((): number[] => []);
  const cheapestByClass = new Map<number, Match[]>();
  const cheapestBox = new Map<Prediction, Match>();

  targets.forEach(({ box, classId }, target) => {
    const matchWith = (prediction: Prediction): Match => {
      const overlap = iou(prediction.box, box);
      const match = { prediction, target, overlap, cost: costOf(prediction, classId, overlap) };
      if (match.cost < (cheapestBox.get(prediction)?.cost ?? Infinity)) cheapestBox.set(prediction, match);
      return match;
    };
    const distant = getOrInsert(cheapestByClass, classId, () => {
      // Of a class's boxes that miss a prediction, the first wins a tie, so only it needs to meet them all.
      predictions.forEach(matchWith);
      return cheapestFew(
        predictions.map((prediction) => ({ prediction, target, overlap: 0, cost: costOf(prediction, classId, 0) })),
      );
    });
    const contenders = new Set(distant.map(({ prediction }) => prediction));
    grid.some(box, (near) => void (iou(near.box, box) > 0 && contenders.add(near)));
    for (const index of claimedCandidates(Array.from(contenders, matchWith))) claims[index].push(target);
  });

  const winners = claims.map(([first]) => first);
  for (const [prediction, { target }] of cheapestBox) {
    // A contested candidate goes to the cheapest of all boxes, even to one that did not take it.
    for (const index of prediction.candidates) if (claims[index].length > 1) winners[index] = target;
  }
  return candidates.flatMap((candidate, index) =>
    winners[index] === undefined ? [] : [{ ...candidate, target: targets[winners[index]] }],
  );
}
