import { classesRule, classNames } from '../support/classes.js';
import { OptionError } from '../support/errors.js';
import { option, type OptionsOf, resolveOptions, type SettingsOf } from '../support/options.js';
import { BOX_FORMATS } from './image-input.js';
import { ANY_AREA, type AreaRange, labelsByClass, type MatchSettings } from './match.js';
import { IOU_THRESHOLDS, type Protocol, PROTOCOL_NAMES, protocols, yolov5Area } from './protocols.js';
import type { ImageRecord } from './records.js';

export const scoringOptions = {
  protocol: option.oneOf(PROTOCOL_NAMES).default('coco').help('The tool whose rules the scores follow.'),
  countThreshold: option
    .between(0, 1)
    .default(0.25)
    .help('The confusion matrix and the counts take detections above this score.'),
  multiLabel: option
    .boolean()
    .default(false)
    .help(
      'Says that one box may be listed under several classes. The confusion matrix and the counts then take only its best.',
    ),
  maxDetectionsPerClass: option
    .integer()
    .optional()
    .help(
      'COCO only: the detections that are scored in each image and class. If left out it is 100, as in pycocotools, or twice the most labels that an image has of one class, if those are over 100.',
    ),
  vocIouThreshold: option
    .between(0.01, 1)
    .default(0.5)
    .help('VOC only: the IoU of `voc.allPoint` and `voc.elevenPoint`.'),
  vocPlusOne: option
    .boolean()
    .default(true)
    .help('VOC only: counts a box as x2 - x1 + 1 pixels wide, as the challenge does.'),
  v5Metric: option
    .boolean()
    .default(false)
    .help('YOLOv7 only: closes the PR curve at recall 1, as YOLOv5 does, which inflates AP at low recall.'),
};

export const metricsOptions = {
  classes: classesRule.help('The class names in the order of their ids, or how many there are.'),
  boxFormat: option
    .oneOf(BOX_FORMATS)
    .default('xyxy')
    .help('Whether a box is two corners, a corner and a size, or a centre and a size.'),
  normalized: option.boolean().default(false).help('Whether boxes are in fractions of the image, and not in pixels.'),
  ...scoringOptions,
};

/** How boxes are scored. @interface */
export type ScoringOptions = OptionsOf<typeof scoringOptions>;

/** The options of `MetricsAccumulator`. @interface */
export type MetricsOptions = OptionsOf<typeof metricsOptions>;

export type MetricsSettings = SettingsOf<typeof metricsOptions> & { classes: string[] };

export function readMetricsOptions(options: MetricsOptions): MetricsSettings {
  const settings = resolveOptions('MetricsAccumulator', options, metricsOptions, {});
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
