import { type Box, boxArea, boxAround, clipBox, type LabelledBox, type Size } from '../../boxes/box.js';
import { messageOf } from '../../support/errors.js';
import { numberedLines } from './lines.js';
import type { Report } from './report.js';

/** How far outside [0, 1] a value can be and still be a fraction, not a pixel position. */
const TOLERANCE = 0.05;
/** What rounding to four decimals can push an edge out by. It is not worth a warning. */
const ROUNDING = 1e-4;

function parseNumber(field: string): number {
  // Spaces separate the fields, so a comma can only be a decimal mark.
  if (!/^[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?$/i.test(field)) {
    throw new Error(
      `${JSON.stringify(field.slice(0, 40))} is not a number (a row is UTF-8 numbers separated by spaces)`,
    );
  }
  return Number(field.replace(',', '.'));
}

function enclosingBox(points: number[]): Box {
  const box: Box = [Infinity, Infinity, -Infinity, -Infinity];
  points.forEach((value, index) => {
    box[index % 2] = Math.min(box[index % 2], value);
    box[2 + (index % 2)] = Math.max(box[2 + (index % 2)], value);
  });
  return box;
}

/** The box is in fractions of the image, and not yet clipped. */
function parseRow(row: string, classCount: number): LabelledBox {
  const [classId, ...values] = row.split(/\s+/).map(parseNumber);
  if (values.length !== 4 && (values.length < 6 || values.length % 2 !== 0)) {
    throw new Error(
      `a class id must be followed by 4 numbers or by 3 or more x y pairs, but ${values.length} numbers follow`,
    );
  }
  if (!Number.isInteger(classId) || classId < 0 || classId >= classCount) {
    throw new Error(`class id ${classId} is not in the valid range 0 to ${classCount - 1}`);
  }
  const outlier = values.find((value) => value < -TOLERANCE || value > 1 + TOLERANCE);
  if (outlier !== undefined) throw new Error(`values must be normalised to between 0 and 1, but one is ${outlier}`);
  if (values.length > 4) return { classId, box: enclosingBox(values) };
  const [centreX, centreY, width, height] = values;
  if (width < 0 || height < 0) throw new Error('the width or the height is negative');
  return { classId, box: boxAround(centreX, centreY, width, height) };
}

/** Reads one YOLO label file into pixel boxes. A polygon becomes its enclosing box. */
export function parseYoloLabels(
  text: string,
  file: string,
  image: Size,
  classCount: number,
  report: Report,
): LabelledBox[] {
  const objects = new Map<string, LabelledBox>();
  for (const line of numberedLines(text)) {
    const place = `${file}:${line.number}`;
    try {
      const { classId, box: written } = parseRow(line.text, classCount);
      const box = clipBox(written, [0, 0, 1, 1]);
      const key = `${classId} ${written.join(' ')}`;
      if (boxArea(box) === 0) {
        report.warn(place, 'the box has no area in the image, and was dropped');
      } else if (objects.has(key)) {
        report.warn(place, 'the row repeats an earlier one, and was dropped');
      } else {
        if (box.some((edge, index) => Math.abs(edge - written[index]) > ROUNDING)) {
          report.warn(place, 'the box reaches outside the image, and was clipped');
        }
        objects.set(key, {
          box: box.map((edge, index) => edge * (index % 2 ? image.height : image.width)) as Box,
          classId,
        });
      }
    } catch (error) {
      report.fault(place, messageOf(error));
    }
  }
  return [...objects.values()];
}
