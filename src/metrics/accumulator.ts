import { type Classes, classesRule, classNames } from '../support/classes.js';
import { option, readOptions, show } from '../support/options.js';
import { tabulate } from './class-table.js';
import { ANY_AREA } from './match.js';
import { IOU_THRESHOLDS, PROTOCOL_NAMES, type ProtocolName, protocols } from './protocols.js';
import { BOX_FORMATS, type BoxFormat, type ImageInput, type InputFormat, readImageInput } from './read-image.js';
import type { ImageRecord } from './records.js';
import { type Metrics, summarize } from './summarize.js';

export interface MetricsOptions {
  classes: Classes;
  /** Default 'coco'. */
  protocol?: ProtocolName;
  /** Default 'xyxy'. */
  boxFormat?: BoxFormat;
  /** Whether boxes are in fractions of the image. Default false: pixels. */
  normalized?: boolean;
}

/** Numbers rise, then strings rise, then images without an id keep their order. */
function compareIds({ id: a }: ImageRecord, { id: b }: ImageRecord): number {
  if (typeof a !== typeof b) return typeof a < typeof b ? -1 : 1;
  return a === b ? 0 : a! < b! ? -1 : 1;
}

/** Collects labels and detections image by image, and scores them. */
export class MetricsAccumulator {
  readonly classes: string[];
  readonly protocol: ProtocolName;
  private readonly format: InputFormat;
  private readonly images: ImageRecord[] = [];
  private readonly ids = new Set<ImageRecord['id']>();

  constructor(options: MetricsOptions) {
    const { classes, protocol, ...format } = readOptions<Required<MetricsOptions>>('MetricsAccumulator', options, {
      classes: classesRule,
      protocol: option.oneOf(PROTOCOL_NAMES).default('coco'),
      boxFormat: option.oneOf(BOX_FORMATS).default('xyxy'),
      normalized: option.boolean().default(false),
    });
    this.classes = classNames(classes);
    this.protocol = protocol;
    this.format = { ...format, classCount: this.classes.length };
  }

  update(image: ImageInput): this {
    return this.add([readImageInput(image, this.images.length, this.format)]);
  }

  /** Adds the images of another accumulator with the same classes. */
  merge(other: MetricsAccumulator): this {
    if (show(other.classes) !== show(this.classes)) {
      throw new Error(`Cannot merge results for the classes ${show(other.classes)} into ${show(this.classes)}.`);
    }
    return this.add([...other.images]);
  }

  compute(): Metrics {
    const settings = { ...protocols[this.protocol], thresholds: IOU_THRESHOLDS, areaRanges: [ANY_AREA] };
    const tables = tabulate([...this.images].sort(compareIds), this.classes.length, settings);
    return summarize(tables, this.classes, this.protocol, this.images.length);
  }

  private add(images: ImageRecord[]): this {
    const repeated = images.find(({ id }) => id !== undefined && this.ids.has(id));
    if (repeated) throw new Error(`Image ${show(repeated.id)} was added twice.`);
    for (const image of images) {
      this.images.push(image);
      this.ids.add(image.id);
    }
    return this;
  }
}
