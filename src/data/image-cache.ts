import type { Size } from '../boxes/box.js';
import { bytesOf, sha256 } from '../support/bytes.js';
import { getOrInsert } from '../support/collections.js';
import { readSample, type Sample } from './dataset.js';
import type { RgbImage } from './image.js';
import { planLetterbox } from './letterbox.js';
import type { PictureTasks } from './picture-tasks.js';

/** How many of the caller's own pictures are held at full size at once. */
const MAX_PARALLEL_READS = 4;

/**
 * Gives samples' pictures resized to fit a frame, and keeps them until `byteLimit` is reached. It never evicts:
 * every epoch reads every picture, so eviction would only trade one miss for another.
 */
export class ImageCache {
  /** The SHA-256 of each resized picture that has been read, to tell on resuming whether it has changed. */
  readonly digests = new Map<Sample, Promise<string>>();
  private readonly images = new Map<Sample, Promise<RgbImage>>();
  private readonly readQueues: Promise<unknown>[] = Array(MAX_PARALLEL_READS).fill(Promise.resolve());
  private bytes = 0;

  constructor(
    readonly frame: Size,
    private readonly byteLimit: number,
    readonly tasks: PictureTasks,
  ) {}

  read(sample: Sample): Promise<RgbImage> {
    const cached = this.images.get(sample);
    if (cached) return cached;
    const size = planLetterbox(sample, this.frame).resized;
    const bytes = size.width * size.height * 3;
    if (this.bytes + bytes > this.byteLimit) return this.load(sample, size);

    const kept = this.load(sample, size).then((image) => this.tasks.share(image));
    this.images.set(sample, kept);
    this.bytes += bytes;
    return kept;
  }

  private async load(sample: Sample, size: Size): Promise<RgbImage> {
    const image = await this.decode(sample, size);
    void getOrInsert(this.digests, sample, () => sha256(bytesOf(image.data)));
    return image;
  }

  private decode(sample: Sample, size: Size): Promise<RgbImage> {
    const { width, height, readPixels } = sample;
    const path = readPixels.file;
    const decoding = path && this.tasks.readFile({ path, labelledSize: { width, height }, size });
    if (decoding) return decoding;

    const reading = this.readQueues.shift()!.then(async () => this.tasks.resize(await readSample(sample), size));
    this.readQueues.push(reading.catch(() => {}));
    return reading;
  }
}
