import { DataError } from '../support/errors.js';
import { show } from '../support/options.js';
import { type Arena, BOX_STRIDE, type BoxList, CROWD, DIFFICULT, type ImageRecord } from './records.js';

export const BOX_FORMATS = ['xyxy', 'xywh', 'cxcywh'] as const;
/**
 * Two corners, a corner and a size, or a centre and a size.
 * @useDeclaredType
 */
export type BoxFormat = (typeof BOX_FORMATS)[number];

/** An object that should be found. */
export interface Label {
  box: ArrayLike<number>;
  classId: number;
  /** A region of many objects. COCO ignores detections inside it; the other protocols remove it. */
  crowd?: boolean;
  /** Neither counts as missed nor makes its detection a false positive. */
  difficult?: boolean;
  /** In square pixels, for COCO's size ranges. Default: the box's area. */
  area?: number;
}

/** An object that was found. */
export interface Prediction {
  box: ArrayLike<number>;
  classId: number;
  score: number;
  /** An integer that settles equal scores, lower first. Default 0: by image id, then by place in the list. */
  order?: number;
}

/** One image, for an accumulator. */
export interface ImageInput {
  /** Names the image in errors, and decides between equal scores in different images. */
  id?: number | string;
  /** Needed for normalised boxes. The YOLOv7 protocol clips boxes to the image if its size is given. */
  width?: number;
  height?: number;
  labels: readonly Label[];
  detections: readonly Prediction[];
}

interface InputFormat {
  classes: readonly string[];
  boxFormat: BoxFormat;
  normalized: boolean;
}

type Fail = (index: number, problem: string) => never;

function readBoxes(
  items: readonly (Label | Prediction)[],
  image: ImageInput,
  format: InputFormat,
  arena: Arena,
  fail: Fail,
): BoxList {
  const { boxFormat, normalized } = format;
  const classCount = format.classes.length;
  const [scaleX, scaleY] = normalized ? [image.width!, image.height!] : [1, 1];
  const coordinates = arena.take(Float64Array, items.length * BOX_STRIDE);
  const classIds = arena.take(Int32Array, items.length);
  items.forEach(({ box, classId }, index) => {
    if (!(Number.isInteger(classId) && classId >= 0 && classId < classCount)) {
      fail(index, `the class id must be from 0 to ${classCount - 1}, but is ${show(classId)}`);
    }
    const finite = Number.isFinite;
    if (!(box?.length === 4 && finite(box[0]) && finite(box[1]) && finite(box[2]) && finite(box[3]))) {
      fail(index, `the box must be four finite numbers, but is [${Array.from(box ?? [], show).join(', ')}]`);
    }
    const width = (boxFormat === 'xyxy' ? box[2] - box[0] : box[2]) * scaleX;
    const height = (boxFormat === 'xyxy' ? box[3] - box[1] : box[3]) * scaleY;
    if (width < 0 || height < 0) fail(index, `the ${boxFormat} box [${Array.from(box).join(', ')}] is inverted`);

    const at = index * BOX_STRIDE;
    coordinates[at] = box[0] * scaleX - (boxFormat === 'cxcywh' ? width / 2 : 0);
    coordinates[at + 1] = box[1] * scaleY - (boxFormat === 'cxcywh' ? height / 2 : 0);
    coordinates[at + 2] = boxFormat === 'xyxy' ? box[2] * scaleX : coordinates[at] + width;
    coordinates[at + 3] = boxFormat === 'xyxy' ? box[3] * scaleY : coordinates[at + 1] + height;
    coordinates[at + 4] = width * height;
    classIds[index] = classId;
  });
  return { coordinates, classIds };
}

/** Checks one image's input and copies it into typed arrays. `position` names an image that has no id. */
export function readImageInput(image: ImageInput, position: number, format: InputFormat, arena: Arena): ImageRecord {
  const { id, width = Infinity, height = Infinity, labels, detections } = image;
  const name = id === undefined ? `Image number ${position}` : `Image ${show(id)}`;
  if (!Array.isArray(labels) || !Array.isArray(detections))
    throw new DataError(`${name}: labels and detections must be lists.`);
  if (!(width > 0 && height > 0)) throw new DataError(`${name}: its size must be positive, but is ${width}×${height}.`);
  if (format.normalized && width * height === Infinity)
    throw new DataError(`${name}: normalised boxes need its width and height.`);
  const failure =
    (kind: string): Fail =>
    (index, problem) => {
      throw new DataError(`${name}, ${kind} ${index}: ${problem}.`);
    };

  const labelBoxes = readBoxes(labels, image, format, arena, failure('label'));
  const flags = arena.take(Uint8Array, labels.length);
  const areas = arena.take(Float64Array, labels.length);
  labels.forEach(({ crowd, difficult, area }: Label, index) => {
    flags[index] = crowd ? CROWD : difficult ? DIFFICULT : 0;
    areas[index] = area ?? labelBoxes.coordinates[index * BOX_STRIDE + 4];
    if (!(areas[index] >= 0)) failure('label')(index, `the area must be a number of at least 0, but is ${show(area)}`);
  });

  const detectionBoxes = readBoxes(detections, image, format, arena, failure('detection'));
  const scores = arena.take(Float64Array, detections.length);
  const orders = arena.take(Int32Array, detections.length);
  detections.forEach(({ score, order = 0 }: Prediction, index) => {
    if (!Number.isFinite(score))
      failure('detection')(index, `the score must be a finite number, but is ${show(score)}`);
    scores[index] = score;
    orders[index] = order;
  });
  return {
    id,
    width,
    height,
    labels: { ...labelBoxes, flags, areas },
    detections: { ...detectionBoxes, scores, orders },
  };
}
