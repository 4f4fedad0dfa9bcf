import { clamp } from '../support/numbers.js';
import type { Protocol } from './protocols.js';
import { BOX_STRIDE, type ImageRecord } from './records.js';

export type Geometry = Pick<Protocol, 'pixelMargin' | 'clipToImage'>;

/** The coordinates, with corners and areas as the protocol measures them. */
export function measured(coordinates: Float64Array, image: ImageRecord, geometry: Geometry): Float64Array {
  const { pixelMargin, clipToImage } = geometry;
  const clips = clipToImage && image.width * image.height < Infinity;
  if (!clips && pixelMargin === 0) return coordinates;
  const result = coordinates.slice();
  for (let at = 0; at < result.length; at += BOX_STRIDE) {
    for (let corner = 0; clips && corner < 4; corner++) {
      result[at + corner] = clamp(result[at + corner], 0, corner % 2 === 0 ? image.width : image.height);
    }
    result[at + 4] = (result[at + 2] - result[at] + pixelMargin) * (result[at + 3] - result[at + 1] + pixelMargin);
  }
  return result;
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
