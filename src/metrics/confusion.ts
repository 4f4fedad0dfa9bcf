import { range } from '../support/numbers.js';
import { measurer, overlap } from './overlap.js';
import { protocols } from './protocols.js';
import { CROWD, type ImageRecord } from './records.js';

export const PAIRING_IOU = 0.45;

/**
 * Counts by [predicted][true] class, with the background last. Each counted detection keeps its
 * closest label of any class, and each label then keeps its closest detection. Ties go to the last label and
 * to the higher score.
 */
export function confusionMatrix(
  images: readonly ImageRecord[],
  counted: readonly number[][],
  classCount: number,
): number[][] {
  const matrix = range(classCount + 1).map(() => Array<number>(classCount + 1).fill(0));
  const [measureLabels, measure] = [measurer(protocols.yolov7), measurer(protocols.yolov7)];
  for (const [position, image] of images.entries()) {
    const { labels, detections } = image;
    const [labelBoxes, boxes] = [measureLabels(labels, image), measure(detections, image)];
    const suitors = Array.from(labels.flags, () => ({ classId: classCount, iou: 0 }));

    for (const detection of counted[position]) {
      let closest = -1;
      let iou = PAIRING_IOU;
      for (let label = suitors.length - 1; label >= 0; label--) {
        const value = labels.flags[label] === CROWD ? 0 : overlap(boxes, detection, labelBoxes, label, 0, false);
        if (value > iou) [closest, iou] = [label, value];
      }
      let unpaired = detections.classIds[detection];
      if (closest >= 0 && iou > suitors[closest].iou)
        [unpaired, suitors[closest]] = [suitors[closest].classId, { classId: unpaired, iou }];
      if (unpaired < classCount) matrix[unpaired][classCount]++;
    }
    suitors.forEach(({ classId }, label) => {
      if (labels.flags[label] === 0) matrix[classId][labels.classIds[label]]++;
    });
  }
  return matrix;
}
