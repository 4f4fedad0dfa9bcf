import { type Classes, classesRule, classNames } from '../support/classes.js';
import { OptionError } from '../support/errors.js';
import { option, readOptions } from '../support/options.js';
import { ANY_AREA, type AreaRange, labelsByClass, type MatchSettings } from './match.js';
import {
  IOU_THRESHOLDS,
  type Protocol,
  PROTOCOL_NAMES,
  type ProtocolName,
  protocols,
  yolov5Area,
} from './protocols.js';
import { BOX_FORMATS, type BoxFormat } from './read-image.js';
import type { ImageRecord } from './records.js';

/** How boxes are scored. */
export interface ScoringOptions {
  /** Default 'coco'. */
  protocol?: ProtocolName;
  /** The confusion matrix and the counts take detections above this score. Default 0.25. */
  countThreshold?: number;
  /** A detection may be listed under several classes, so those two take each object once, by its best. Default false. */
  multiLabel?: boolean;
  /**
   * COCO only: the detections that are scored in each image and class. Default 100, as in pycocotools, or twice the
   * most labels that an image has of one class, if those are over 100.
   */
  maxDetectionsPerClass?: number;
  /** VOC only: the IoU of `voc.allPoint` and `voc.elevenPoint`. Default 0.5. */
  vocIouThreshold?: number;
  /** VOC only: counts a box as x2 - x1 + 1 pixels wide, as the challenge does. Default true. */
  vocPlusOne?: boolean;
  /** YOLOv7 only: closes the PR curve at recall 1, as YOLOv5 does, which inflates AP at low recall. Default false. */
  v5Metric?: boolean;
}

/** The options of `MetricsAccumulator`. */
export interface MetricsOptions extends ScoringOptions {
  classes: Classes;
  /** Default 'xyxy'. */
  boxFormat?: BoxFormat;
  /** Whether boxes are in fractions of the image. Default false: pixels. */
  normalized?: boolean;
}

type FilledOptions = Required<Omit<MetricsOptions, 'maxDetectionsPerClass'>> & {
  maxDetectionsPerClass: number | undefined;
};
export type MetricsSettings = FilledOptions & { classes: string[] };

export function readMetricsOptions(options: MetricsOptions): MetricsSettings {
  const settings = readOptions<FilledOptions>('MetricsAccumulator', options, {
    classes: classesRule,
    protocol: option.oneOf(PROTOCOL_NAMES).default('coco'),
    boxFormat: option.oneOf(BOX_FORMATS).default('xyxy'),
    normalized: option.boolean().default(false),
    countThreshold: option.between(0, 1).default(0.25),
    multiLabel: option.boolean().default(false),
    maxDetectionsPerClass: option.integer().optional(),
    vocIouThreshold: option.between(0.01, 1).default(0.5),
    vocPlusOne: option.boolean().default(true),
    v5Metric: option.boolean().default(false),
  });
  for (const [key, protocol] of [
    ['maxDetectionsPerClass', 'coco'],
    ['vocIouThreshold', 'voc'],
    ['vocPlusOne', 'voc'],
    ['v5Metric', 'yolov7'],
  ] as const) {
    if (options[key] != null && settings.protocol !== protocol)
      throw new OptionError(`MetricsAccumulator: ${key} needs the ${protocol} protocol.`);
  }
  return { ...settings, classes: classNames(settings.classes) };
}

/** All, small, medium and large. An area on a border belongs to both sides. */
const COCO_AREAS: AreaRange[] = [ANY_AREA, [0, 32 ** 2], [32 ** 2, 96 ** 2], [96 ** 2, 1e10]];

/** A protocol's own limit, unless not even a perfect detector could find every label within that. */
function limitFor(images: readonly ImageRecord[], { maxDetections }: Protocol): number {
  let most = 0;
  for (const image of images) {
    if (image.labels.flags.length <= maxDetections) continue;
    for (const { length } of labelsByClass(image, false).values()) most = Math.max(most, length);
  }
  return most > maxDetections ? 2 * most : maxDetections;
}

export function matchSettingsOf(settings: MetricsSettings, images: readonly ImageRecord[]): MatchSettings {
  const { protocol, vocPlusOne, v5Metric, maxDetectionsPerClass } = settings;
  return {
    ...protocols[protocol],
    maxDetections: maxDetectionsPerClass ?? limitFor(images, protocols[protocol]),
    ...(!vocPlusOne && { pixelMargin: 0 }),
    ...(v5Metric && yolov5Area),
    thresholds: IOU_THRESHOLDS,
    areaRanges: protocol === 'coco' ? COCO_AREAS : [ANY_AREA],
  };
}
