import { range } from '../support/numbers.js';
import { boxAround, iou, type LabelledBox, type ScoredBox } from './box.js';
import { BoxGrid } from './box-grid.js';

/** Which boxes to report. `selectionOptions` in detect/ says what each means. */
export interface NmsSettings {
  scoreThreshold: number;
  iouThreshold: number;
  multiLabel: boolean;
  maxDetections: number | undefined;
  classAgnostic: boolean | undefined;
  classIds: readonly number[] | undefined;
}

/** Values in a decoded row before each class's score: centre x, centre y, width and height. */
export const BOX_VALUES = 4;

/** Boxes of two classes that overlap by more are two guesses at one object. Real objects hardly ever do. */
export const SAME_OBJECT_IOU = 0.7;

/** The IoU above which a box gives way to a better one of its own class, and to one of another. */
export interface OverlapLimits {
  within: number;
  across: number;
}

export function overlapLimits({ iouThreshold, classAgnostic, multiLabel }: NmsSettings): OverlapLimits {
  if (classAgnostic) return { within: iouThreshold, across: iouThreshold };
  const isPerClass = multiLabel || classAgnostic === false;
  return { within: iouThreshold, across: isPerClass ? 1 : Math.max(iouThreshold, SAME_OBJECT_IOU) };
}

/** The first `limit` of the boxes that no earlier kept one overlaps too much. */
export function suppress<Item extends LabelledBox>(
  bestFirst: readonly Item[],
  { within, across }: OverlapLimits,
  limit = Infinity,
): Item[] {
  if (Math.min(within, across) === 1) return bestFirst.slice(0, limit);
  const kept: Item[] = [];
  const grid = new BoxGrid<Item>(bestFirst);
  for (const item of bestFirst) {
    const { box, classId } = item;
    if (grid.some(box, (better) => iou(better.box, box) > (better.classId === classId ? within : across))) continue;
    grid.add(box, item);
    if (kept.push(item) === limit) break;
  }
  return kept;
}

interface Candidate extends ScoredBox {
  row: number;
}

const byFallingScore = (a: Candidate, b: Candidate): number =>
  b.score - a.score || a.row - b.row || a.classId - b.classId;

/** Greedy non-maximum suppression over one image's decoded rows. The result is in order of falling score. */
export function nonMaxSuppression(rows: Float32Array, classCount: number, settings: NmsSettings): ScoredBox[] {
  const { scoreThreshold, multiLabel, maxDetections = Infinity } = settings;
  const limits = overlapLimits(settings);
  const everyClass = range(classCount);
  const wanted = everyClass.filter((classId) => settings.classIds?.includes(classId) ?? true);
  const isWanted = new Set(wanted);
  let kept: Candidate[] = [];

  /** Adds the boxes that survive when each row takes the best of `choices`. */
  function select(choices: readonly number[]): void {
    const scoreToBeat = kept[maxDetections - 1]?.score ?? 0;
    const candidates: Candidate[] = [];
    for (let row = 0; row < rows.length; row += BOX_VALUES + classCount) {
      const first = row + BOX_VALUES;
      let classId = choices[0];
      for (const choice of choices) if (rows[first + choice] > rows[first + classId]) classId = choice;
      const score = rows[first + classId];
      if (score > scoreThreshold && score >= scoreToBeat && isWanted.has(classId))
        candidates.push({
          box: boxAround(rows[row], rows[row + 1], rows[row + 2], rows[row + 3]),
          score,
          classId,
          row,
        });
    }
    kept = kept.concat(suppress(candidates.sort(byFallingScore), limits, maxDetections));
    if (kept.length >= maxDetections) kept = kept.sort(byFallingScore).slice(0, maxDetections);
  }

  // Classes that cannot suppress each other take turns, so that there is never a candidate for each row and class.
  if (multiLabel && limits.across === 1) for (const classId of wanted) select([classId]);
  else select(multiLabel ? wanted : everyClass);
  return kept.sort(byFallingScore).map(({ box, score, classId }) => ({ box, score, classId }));
}
