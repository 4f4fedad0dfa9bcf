import { DataError, OptionError } from '../support/errors.js';
import { show } from '../support/options.js';
import { MetricsAccumulator } from './accumulator.js';
import type { Label, Prediction } from './image-input.js';
import { protocols } from './protocols.js';
import type { ScoringOptions } from './settings.js';
import type { Metrics } from './summarize.js';

/** @inline */
type Id = number | string;

/** @inline */
interface CocoBox {
  image_id: Id;
  category_id: number;
  /** Left, top, width and height, in pixels. */
  bbox: number[];
}

/** One entry of a parsed COCO results file. */
export interface CocoResult extends CocoBox {
  score: number;
}

/** What is read of a parsed COCO annotation file. */
export interface CocoGroundTruth {
  images: { id: Id; width?: number; height?: number }[];
  categories: { id: number; name?: string }[];
  annotations: (CocoBox & { area?: number; iscrowd?: number | boolean })[];
}

/** The positions of `items`, by image. They take far less memory than a converted copy of each item would. */
function groupByImage(
  items: readonly CocoBox[],
  kind: string,
  imageIndex: Map<Id, number>,
  classIds: Map<number, number>,
): number[][] {
  const groups = Array.from(imageIndex, (): number[] => []);
  items.forEach((item, index) => {
    const group = groups[imageIndex.get(item?.image_id) ?? -1];
    if (!group)
      throw new DataError(`${kind}[${index}]: the ground truth has no image with the id ${show(item?.image_id)}.`);
    if (!classIds.has(item.category_id))
      throw new DataError(`${kind}[${index}]: the ground truth has no category with the id ${show(item.category_id)}.`);
    group.push(index);
  });
  return groups;
}

/** Reads COCO's two JSON values into an accumulator. A class id is its category's position by rising id. */
export function accumulateCoco(
  groundTruth: CocoGroundTruth,
  results: readonly CocoResult[],
  options: ScoringOptions = {},
): MetricsAccumulator {
  for (const key of ['images', 'categories', 'annotations'] as const) {
    if (!Array.isArray(groundTruth?.[key]))
      throw new DataError(`The COCO ground truth must be parsed JSON with a list of ${key}.`);
  }
  if (!Array.isArray(results))
    throw new DataError('The COCO results must be a list of { image_id, category_id, bbox, score }.');
  const { annotations } = groundTruth;
  // pycocotools takes an image or category that is listed twice once.
  const unique = <Item extends { id: Id }>(items: Item[]): Item[] => [
    ...new Map(items.map((item) => [item.id, item])).values(),
  ];
  const images = unique(groundTruth.images);
  const categories = unique(groundTruth.categories).sort((a, b) => a.id - b.id);
  const classIds = new Map(categories.map(({ id }, classId) => [id, classId]));
  const imageIndex = new Map(images.map(({ id }, index) => [id, index]));
  const labelGroups = groupByImage(annotations, 'annotations', imageIndex, classIds);
  const resultGroups = groupByImage(results, 'results', imageIndex, classIds);

  const toLabel = (index: number): Label => {
    const { bbox, category_id, area, iscrowd } = annotations[index];
    return { box: bbox, classId: classIds.get(category_id)!, area, crowd: Number(iscrowd) > 0 };
  };
  const toPrediction = (index: number): Prediction => {
    const { bbox, category_id, score } = results[index];
    // VOC settles equal scores by their place in the file, across images.
    return { box: bbox, classId: classIds.get(category_id)!, score, order: options.protocol === 'voc' ? index : 0 };
  };

  const classes = categories.map(({ id, name }) => String(name ?? id));
  // COCO's own files are scored as pycocotools does, however many labels they have.
  const limit = (options.protocol ?? 'coco') === 'coco' ? protocols.coco.maxDetections : undefined;
  const maxDetectionsPerClass = options.maxDetectionsPerClass ?? limit;
  const accumulator = new MetricsAccumulator({ ...options, maxDetectionsPerClass, classes, boxFormat: 'xywh' });
  accumulator.reserve(images.length, annotations.length + results.length);
  images.forEach(({ id, width, height }, index) => {
    // Converters write 0 for a size that they do not know.
    const size = width && height ? { width, height } : {};
    accumulator.update({
      id,
      ...size,
      labels: labelGroups[index].map(toLabel),
      detections: resultGroups[index].map(toPrediction),
    });
  });
  return accumulator;
}

/** Scores COCO results against COCO ground truth, as pycocotools does. */
export function evaluateCoco(
  groundTruth: CocoGroundTruth,
  results: readonly CocoResult[],
  options: Pick<ScoringOptions, 'countThreshold' | 'multiLabel' | 'maxDetectionsPerClass'> = {},
): Metrics & { stats: number[] } {
  const metrics = accumulateCoco(groundTruth, results, options).compute();
  if (!metrics.stats)
    throw new OptionError('evaluateCoco follows the COCO protocol. For another, use accumulateCoco(...).compute().');
  return { ...metrics, stats: metrics.stats };
}

/** One image's detections, with xyxy boxes, as COCO results. `categoryIds` gives the category of each class id. */
export function toCocoResults(
  imageId: Id,
  detections: readonly Prediction[],
  categoryIds: readonly number[],
): CocoResult[] {
  return detections.map(({ box, classId, score }, index) => {
    if (categoryIds?.[classId] === undefined)
      throw new OptionError(`Image ${show(imageId)}, detection ${index}: class ${classId} has no category id.`);
    return {
      image_id: imageId,
      category_id: categoryIds[classId],
      bbox: [box[0], box[1], box[2] - box[0], box[3] - box[1]],
      score,
    };
  });
}
