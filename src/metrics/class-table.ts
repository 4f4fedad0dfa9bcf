import { range } from '../support/numbers.js';
import { DROPPED, isCounted, matcher, type MatchSettings } from './match.js';
import type { Ranking } from './ranking.js';
import { Arena, type ImageRecord } from './records.js';
import { radixSorter } from './score-order.js';

/** One class's matched detections from all images, by falling score. */
export interface ClassTable {
  /** How many labels count, in each area range. */
  labels: number[];
  scores: Float64Array;
  orders: Int32Array;
  /** By score among the detections of the class in its image, from 0. */
  ranksInImage: Int32Array;
  /** The position of each detection's image. */
  images: Int32Array;
  /** For each area range, the bits that `DROPPED` describes. */
  outcomes: Uint32Array[];
}

function reorder(table: ClassTable, order: Uint32Array, scratch: Float64Array): void {
  for (const column of [table.scores, table.orders, table.ranksInImage, table.images, ...table.outcomes]) {
    scratch.set(column);
    for (let row = 0; row < order.length; row++) column[row] = scratch[order[row]];
  }
}

/** Matches every image and sorts the results by class. Equal scores keep the order of `images`. */
export function tabulate(images: readonly ImageRecord[], classCount: number, settings: MatchSettings): ClassTable[] {
  const { areaRanges } = settings;
  const sizes = new Int32Array(classCount);
  for (const image of images) image.detections.classIds.forEach((classId) => sizes[classId]++);
  const arena = new Arena();
  arena.reserve(sizes.reduce((rows, size) => rows + size + 1, 0) * (28 + 4 * areaRanges.length));
  const tables = range(classCount).map((classId) => ({
    labels: areaRanges.map(() => 0),
    scores: arena.take(Float64Array, sizes[classId]),
    orders: arena.take(Int32Array, sizes[classId]),
    ranksInImage: arena.take(Int32Array, sizes[classId]),
    images: arena.take(Int32Array, sizes[classId]),
    outcomes: areaRanges.map(() => arena.take(Uint32Array, sizes[classId])),
  }));

  const match = matcher(settings);
  const filled = new Int32Array(classCount);
  for (const [position, image] of images.entries()) {
    image.labels.classIds.forEach((classId, label) => {
      areaRanges.forEach((areas, index) => (tables[classId].labels[index] += Number(isCounted(image, label, areas))));
    });
    const { classIds, scores, orders } = image.detections;
    match(image, (detection, rankInImage, outcomes) => {
      const table = tables[classIds[detection]];
      const row = filled[classIds[detection]]++;
      table.scores[row] = scores[detection];
      table.orders[row] = orders[detection];
      table.ranksInImage[row] = rankInImage;
      table.images[row] = position;
      for (let index = 0; index < outcomes.length; index++) table.outcomes[index][row] = outcomes[index];
    });
  }
  const scratch = arena.take(
    Float64Array,
    sizes.reduce((a, b) => Math.max(a, b)),
  );
  const sort = radixSorter(scratch.length);
  for (const table of tables) reorder(table, sort(table), scratch);
  return tables;
}

/** Which of a table's results to read. `threshold` and `areaRange` are indices into the match settings. */
export interface RankingQuery {
  threshold: number;
  areaRange: number;
  maxDetections: number;
  /** How often a bootstrap has drawn each image. Default: once. */
  copies?: Int32Array;
}

export function rank(
  table: ClassTable,
  { threshold, areaRange, maxDetections, copies }: RankingQuery,
  onCounted?: (row: number) => void,
): Ranking {
  const outcomes = table.outcomes[areaRange];
  const labels = table.labels[areaRange];
  const hitRanks: number[] = [];
  let detections = 0;
  for (let row = 0; row < outcomes.length; row++) {
    const outcome = outcomes[row] >>> threshold;
    if (table.ranksInImage[row] >= maxDetections || outcome & (1 << DROPPED)) continue;
    const repeats = copies ? copies[table.images[row]] : 1;
    if (outcome & 1) for (let copy = 1; copy <= repeats; copy++) hitRanks.push(detections + copy);
    detections += repeats;
    onCounted?.(row);
  }
  return { hitRanks, detections, labels };
}
