import type { Box } from '../boxes/box.js';
import { SAME_OBJECT_IOU, suppress } from '../boxes/nms.js';
import { BOX_STRIDE, CROWD, type ImageRecord } from './records.js';
import { byFallingScore } from './score-order.js';
import type { MetricsSettings } from './settings.js';

/** How well the number of detections in an image gives the number of objects, wherever the boxes lie. */
export interface ClassCount {
  classId: number;
  name: string;
  /** Totals over all images. */
  labelled: number;
  detected: number;
  /** These three are per image. A positive `meanError` is an overcount. */
  meanError: number;
  meanAbsoluteError: number;
  rootMeanSquareError: number;
}

/** The positions of the detections that the counts and the confusion matrix take, by falling score. */
export function countedDetections(
  { detections }: ImageRecord,
  { countThreshold, multiLabel }: MetricsSettings,
): number[] {
  const positions = byFallingScore(detections, countThreshold);
  if (!multiLabel) return positions;
  const boxes = positions.map((position) => ({
    position,
    classId: detections.classIds[position],
    box: Array.from(detections.coordinates.subarray(position * BOX_STRIDE, position * BOX_STRIDE + 4)) as Box,
  }));
  return suppress(boxes, { within: 1, across: SAME_OBJECT_IOU }).map(({ position }) => position);
}

export function countingErrors(
  images: readonly ImageRecord[],
  counted: readonly number[][],
  classes: readonly string[],
): ClassCount[] {
  const totals = classes.map(() => ({ labelled: 0, detected: 0, absolute: 0, square: 0, inImage: 0 }));
  for (const [image, { labels, detections }] of images.entries()) {
    labels.classIds.forEach((classId, label) => {
      if (labels.flags[label] === CROWD) return;
      totals[classId].labelled++;
      totals[classId].inImage--;
    });
    for (const detection of counted[image]) {
      totals[detections.classIds[detection]].detected++;
      totals[detections.classIds[detection]].inImage++;
    }
    for (const total of totals) {
      total.absolute += Math.abs(total.inImage);
      total.square += total.inImage ** 2;
      total.inImage = 0;
    }
  }
  const count = Math.max(1, images.length);
  return totals.map(({ labelled, detected, absolute, square }, classId) => ({
    classId,
    name: classes[classId],
    labelled,
    detected,
    meanError: (detected - labelled) / count,
    meanAbsoluteError: absolute / count,
    rootMeanSquareError: Math.sqrt(square / count),
  }));
}
