import { CROWD, type ImageRecord } from './records.js';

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

export function countingErrors(
  images: readonly ImageRecord[],
  classes: readonly string[],
  scoreThreshold: number,
): ClassCount[] {
  const totals = classes.map(() => ({ labelled: 0, detected: 0, absolute: 0, square: 0, inImage: 0 }));
  for (const { labels, detections } of images) {
    labels.classIds.forEach((classId, label) => {
      if (labels.flags[label] === CROWD) return;
      totals[classId].labelled++;
      totals[classId].inImage--;
    });
    detections.classIds.forEach((classId, detection) => {
      if (detections.scores[detection] <= scoreThreshold) return;
      totals[classId].detected++;
      totals[classId].inImage++;
    });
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
