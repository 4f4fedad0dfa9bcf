import { type Box, boxAround, type LabelledBox, type Size } from '../../boxes/box.js';
import { DataError, messageOf } from '../../support/errors.js';
import { enclosingBox, ObjectList, TOLERANCE } from './object-list.js';
import { quote, type Report } from './report.js';
import { numberedLines, parseNumber } from './text.js';

function parseField(field: string): number {
  const value = parseNumber(field);
  if (value === undefined)
    throw new DataError(`${quote(field)} is not a number (a row is UTF-8 numbers separated by spaces)`);
  return value;
}

/** The box is in fractions of the image, and not yet clipped. */
function parseRow(row: string, classCount: number): LabelledBox {
  const [classId, ...values] = row.split(/\s+/).map(parseField);
  if (values.length !== 4 && (values.length < 6 || values.length % 2 !== 0)) {
    throw new DataError(
      `a class id must be followed by 4 numbers or by 3 or more x y pairs, but ${values.length} numbers follow`,
    );
  }
  if (!Number.isInteger(classId) || classId < 0 || classId >= classCount) {
    throw new DataError(`class id ${classId} is not in the valid range 0 to ${classCount - 1}`);
  }
  const outlier = values.find((value) => value < -TOLERANCE || value > 1 + TOLERANCE);
  if (outlier !== undefined) throw new DataError(`values must be normalised to between 0 and 1, but one is ${outlier}`);
  if (values.length > 4) return { classId, box: enclosingBox(values) };
  const [centreX, centreY, width, height] = values;
  if (width < 0 || height < 0) throw new DataError('the width or the height is negative');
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
  const list = new ObjectList(image, report);
  for (const line of numberedLines(text)) {
    const place = { file, line: line.number };
    try {
      const { classId, box } = parseRow(line.text, classCount);
      list.add(place, {
        box: box.map((edge, index) => edge * (index % 2 ? image.height : image.width)) as Box,
        classId,
      });
    } catch (error) {
      report.fault(place, messageOf(error));
    }
  }
  return list.objects;
}
