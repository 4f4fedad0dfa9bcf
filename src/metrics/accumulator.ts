import { DataError, OptionError } from '../support/errors.js';
import { show } from '../support/options.js';
import { type ImageInput, readImageInput } from './image-input.js';
import { Arena, type ImageRecord, inIdOrder, recordBytes } from './records.js';
import { type MetricsOptions, type MetricsSettings, readMetricsOptions } from './settings.js';
import { type Metrics, summarize } from './summarize.js';

/** Collects labels and detections image by image, and scores them. */
export class MetricsAccumulator {
  /**
   * These two are plain data, so an accumulator that has been posted from a worker can still be merged.
   * @internal
   */
  readonly settings: MetricsSettings;
  /** @internal */
  readonly images: ImageRecord[] = [];
  private readonly arena = new Arena();
  private readonly ids = new Set<ImageRecord['id']>();

  constructor(options: MetricsOptions) {
    this.settings = readMetricsOptions(options);
  }

  /** Sets memory aside in one piece. It is optional, and saves time with millions of boxes. */
  reserve(images: number, boxes: number): this {
    this.arena.reserve(recordBytes(images, boxes));
    return this;
  }

  /** Adds one image's labels and detections. */
  update(image: ImageInput): this {
    return this.add([readImageInput(image, this.images.length, this.settings, this.arena)]);
  }

  /** Adds the images of another accumulator with the same classes. */
  merge({ settings, images }: Pick<MetricsAccumulator, 'settings' | 'images'>): this {
    const [ours, theirs] = [this.settings, settings].map(({ classes }) => show(classes));
    if (ours !== theirs) throw new OptionError(`Cannot merge results for the classes ${theirs} into ${ours}.`);
    return this.add([...images]);
  }

  /** Scores all the images so far. More may be added afterwards. */
  compute(): Metrics {
    return summarize(inIdOrder(this.images), this.settings);
  }

  private add(images: ImageRecord[]): this {
    const repeated = images.find(({ id }) => id !== undefined && this.ids.has(id));
    if (repeated) throw new DataError(`Image ${show(repeated.id)} was added twice.`);
    for (const image of images) {
      this.images.push(image);
      this.ids.add(image.id);
    }
    return this;
  }
}
