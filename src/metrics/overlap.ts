import { clamp } from '../support/numbers.js';
import type { Protocol } from './protocols.js';
import { BOX_STRIDE, type BoxList, type ImageRecord } from './records.js';

type Geometry = Pick<Protocol, 'pixelMargin' | 'clipToImage'>;

/**
 * Makes a function that gives coordinates with corners and areas as a protocol measures them. It reuses one array, so
 * each result lasts until the next call.
 */
export function measurer({ pixelMargin, clipToImage }: Geometry): (boxes: BoxList, image: ImageRecord) => Float64Array {
  let result = new Float64Array(0);
  return ({ coordinates }, { width, height }) => {
    const clips = clipToImage && width * height < Infinity;
    if (!clips && pixelMargin === 0) return coordinates;
    if (result.length < coordinates.length) result = new Float64Array(2 * coordinates.length);
    result.set(coordinates);
    for (let at = 0; at < coordinates.length; at += BOX_STRIDE) {
      for (let corner = 0; clips && corner < 4; corner++) {
        result[at + corner] = clamp(result[at + corner], 0, corner % 2 === 0 ? width : height);
      }
      result[at + 4] = (result[at + 2] - result[at] + pixelMargin) * (result[at + 3] - result[at + 1] + pixelMargin);
    }
    return result;
  };
}

/** IoU or, against a crowd, the share of the detection that lies inside it. */
export function overlap(
  detections: Float64Array,
  detection: number,
  labels: Float64Array,
  label: number,
  pixelMargin: number,
  crowd: boolean,
): number {
  const d = detection * BOX_STRIDE;
  const l = label * BOX_STRIDE;
  const width = Math.min(detections[d + 2], labels[l + 2]) - Math.max(detections[d], labels[l]);
  const height = Math.min(detections[d + 3], labels[l + 3]) - Math.max(detections[d + 1], labels[l + 1]);
  if (width < 0 || height < 0) return 0;
  const shared = (width + pixelMargin) * (height + pixelMargin);
  return shared === 0 ? 0 : shared / (crowd ? detections[d + 4] : detections[d + 4] + labels[l + 4] - shared);
}
