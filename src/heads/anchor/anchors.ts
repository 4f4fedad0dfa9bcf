// Fits anchors to the boxes of a dataset.
import { groupBy } from '../../support/collections.js';
import { mean, range, smallest, sum } from '../../support/numbers.js';
import { Random } from '../../support/random.js';
import type { HeadLevel, PriorsTask } from '../head.js';
import type { Anchors } from './detection-head.js';
import type { LossSettings } from './settings.js';

/** The logarithms of a width and a height, so that distances are ratios. */
type LogSize = readonly number[];

const WANTED_COVERAGE = 0.98;
const MAX_FITTED_BOXES = 2000;
const CLUSTERING_ROUNDS = 30;
const MUTATIONS = 1000;

/** The larger of the ratios between two widths and two heights, as a logarithm. */
const misfit = (a: LogSize, b: LogSize): number => Math.max(Math.abs(a[0] - b[0]), Math.abs(a[1] - b[1]));

const bestMisfit = (box: LogSize, anchors: readonly LogSize[]): number =>
  anchors.reduce((least, anchor) => Math.min(least, misfit(box, anchor)), Infinity);

const byArea = (a: LogSize, b: LogSize): number => sum(a) - sum(b);

function cluster(boxes: readonly LogSize[], count: number): LogSize[] {
  const sorted = boxes.toSorted(byArea);
  let centres = range(count).map((index) => sorted[Math.floor(((index + 0.5) / count) * sorted.length)]);
  for (let round = 0; round < CLUSTERING_ROUNDS; round++) {
    const members = groupBy(boxes, (box) => {
      const distances = centres.map((centre) => Math.hypot(box[0] - centre[0], box[1] - centre[1]));
      return distances.indexOf(smallest(distances));
    });
    centres = centres.map((centre, index) =>
      members.has(index) ? [0, 1].map((axis) => mean(members.get(index)!.map((box) => box[axis]))) : centre,
    );
  }
  return centres;
}

/** K-means, then random changes that are kept if they make the boxes fit better. The seed is fixed, so the same boxes give the same anchors. */
function fit(allBoxes: readonly LogSize[], count: number, limit: number): LogSize[] {
  const random = new Random(0);
  const boxes = random.shuffled(allBoxes).slice(0, MAX_FITTED_BOXES);
  const fitness = (anchors: readonly LogSize[]): number =>
    mean(boxes.map((box) => bestMisfit(box, anchors)).map((least) => (least < limit ? Math.exp(-least) : 0)));

  let best = cluster(boxes, count);
  let bestFitness = fitness(best);
  for (let round = 0; round < MUTATIONS; round++) {
    const index = random.index(count);
    const trial = best.with(
      index,
      best[index].map((side) => random.normal(side, 0.1)),
    );
    const trialFitness = fitness(trial);
    if (trialFitness > bestFitness) [best, bestFitness] = [trial, trialFitness];
  }
  return best.toSorted(byArea);
}

/** The finest level takes the smallest anchors. */
function distribute(ascending: readonly LogSize[], levels: readonly HeadLevel[]): Anchors[] {
  const pixels = ascending.map((anchor) => anchor.map((side) => Math.round(10 * Math.exp(side)) / 10));
  const dealt = new Map(
    levels.toSorted((a, b) => a.stride - b.stride).map((level) => [level, pixels.splice(0, level.priors.length)]),
  );
  return levels.map((level) => dealt.get(level)!);
}

/** The anchors to train with, and what there is to say about them. */
export function chooseAnchors(
  levels: readonly HeadLevel[],
  { sizes, minSide, policy, loss }: PriorsTask<LossSettings>,
): { priors: Anchors[]; warnings: string[] } {
  const boxes = sizes.filter((sides) => smallest(sides) > minSide).map((sides) => sides.map(Math.log));
  const limit = Math.log(loss.anchorRatioLimit);
  const covered = (anchors: readonly Anchors[]): number => {
    const logs = anchors.flat().map((anchor) => anchor.map(Math.log));
    return boxes.filter((box) => bestMisfit(box, logs) < limit).length;
  };

  const warnings: string[] = [];
  let anchors = levels.map((level) => level.priors);
  const before = covered(anchors);
  if (boxes.length > 0 && (policy === 'fit' || (policy === 'check' && before < WANTED_COVERAGE * boxes.length))) {
    const fitted = distribute(fit(boxes, anchors.flat().length, limit), levels);
    if (policy === 'fit' || covered(fitted) > before) anchors = fitted;
    if (policy === 'check' && anchors === fitted)
      warnings.push(`Only ${before} of ${boxes.length} boxes fitted an anchor, so the anchors were refitted.`);
  }
  const missed = sizes.length - covered(anchors);
  if (missed > 0) {
    warnings.push(
      `${missed} of ${sizes.length} boxes fit no anchor or have a side of ${minSide} px or less at this image size. ` +
        'They are learned only where a zoom changes that.',
    );
  }
  return { priors: anchors, warnings };
}
