import { range } from '../support/numbers.js';
import { byFallingScore, counts, DROPPED, matchImage, type MatchSettings, type Outcomes } from './match.js';
import type { Ranking } from './ranking.js';
import type { ImageRecord } from './records.js';

/** One class's matched detections from all images, by falling score. */
export interface ClassTable {
  /** How many labels count, in each area range. */
  labels: number[];
  scores: Float64Array;
  orders: Int32Array;
  places: Int32Array;
  /** The position of each detection's image. */
  images: Int32Array;
  /** One list for each area range. */
  outcomes: Outcomes[];
}

function sortedByScore(table: ClassTable): ClassTable {
  const order = byFallingScore(table);
  const reorder = <List extends Float64Array | Int32Array | Outcomes>(list: List): List => {
    const result = list.slice() as List;
    for (let row = 0; row < order.length; row++) result[row] = list[order[row]];
    return result;
  };
  return {
    ...table,
    scores: reorder(table.scores),
    orders: reorder(table.orders),
    places: reorder(table.places),
    images: reorder(table.images),
    outcomes: table.outcomes.map(reorder),
  };
}

/** Matches every image and sorts the results by class. Equal scores keep the order of `images`. */
export function tabulate(images: readonly ImageRecord[], classCount: number, settings: MatchSettings): ClassTable[] {
  const { areaRanges } = settings;
  const sizes = new Int32Array(classCount);
  for (const image of images) for (const classId of image.detections.classIds) sizes[classId]++;
  const tables = range(classCount).map((classId) => ({
    labels: areaRanges.map(() => 0),
    scores: new Float64Array(sizes[classId]),
    orders: new Int32Array(sizes[classId]),
    places: new Int32Array(sizes[classId]),
    images: new Int32Array(sizes[classId]),
    outcomes: areaRanges.map(() => new Uint32Array(sizes[classId])),
  }));

  const filled = new Int32Array(classCount);
  for (const [position, image] of images.entries()) {
    image.labels.classIds.forEach((classId, label) => {
      areaRanges.forEach((areas, index) => (tables[classId].labels[index] += Number(counts(image, label, areas))));
    });
    const { outcomes, places } = matchImage(image, settings);
    const { classIds, scores, orders } = image.detections;
    for (let detection = 0; detection < classIds.length; detection++) {
      const table = tables[classIds[detection]];
      const row = filled[classIds[detection]]++;
      table.scores[row] = scores[detection];
      table.orders[row] = orders[detection];
      table.places[row] = places[detection];
      table.images[row] = position;
      for (let index = 0; index < areaRanges.length; index++) {
        table.outcomes[index][row] = outcomes[detection * areaRanges.length + index];
      }
    }
  }
  return tables.map(sortedByScore);
}

/** Which of a table's results to read. `threshold` and `areaRange` are indices into the match settings. */
export interface View {
  threshold: number;
  areaRange: number;
  maxDetections: number;
}

export function rank(
  table: ClassTable,
  { threshold, areaRange, maxDetections }: View,
  onCounted?: (row: number) => void,
): Ranking {
  const outcomes = table.outcomes[areaRange];
  const labels = table.labels[areaRange];
  const hitRanks = new Int32Array(labels);
  let hits = 0;
  let detections = 0;
  for (let row = 0; row < outcomes.length; row++) {
    const outcome = outcomes[row] >>> threshold;
    if (table.places[row] >= maxDetections || outcome & (1 << DROPPED)) continue;
    detections++;
    if (outcome & 1) hitRanks[hits++] = detections;
    onCounted?.(row);
  }
  return { hitRanks: hitRanks.subarray(0, hits), detections, labels };
}
