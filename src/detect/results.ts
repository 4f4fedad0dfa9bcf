import { toCsv } from '../support/text.js';
import type { Detection } from './detector.js';

/** How many there are of each class. With `classes`, those that were not found are there too, as 0. */
export function countByClass(
  detections: readonly Detection[],
  classes: readonly string[] = [],
): Record<string, number> {
  const counts = new Map(classes.map((name) => [name, 0]));
  for (const { label } of detections) counts.set(label, (counts.get(label) ?? 0) + 1);
  return Object.fromEntries(counts);
}

/** One row for each box. A name that a spreadsheet would run as a formula gets a leading apostrophe. */
export function detectionsToCsv(pictures: readonly { name: string; detections: readonly Detection[] }[]): string {
  const rows = pictures.flatMap(({ name, detections }) =>
    detections.map(({ label, classId, score, box }) => [
      name,
      label,
      classId,
      Number(score.toFixed(4)),
      ...box.map((edge) => Number(edge.toFixed(1))),
    ]),
  );
  return toCsv([['picture', 'label', 'class_id', 'score', 'x1', 'y1', 'x2', 'y2'], ...rows]);
}
