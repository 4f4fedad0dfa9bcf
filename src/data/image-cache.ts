import type { Size } from '../boxes/box.js';
import type { Sample } from './dataset.js';
import { asRgb, type RgbImage } from './image.js';
import { planLetterbox } from './letterbox.js';
import { resizeImage } from './resize.js';

export async function readSample(sample: Sample): Promise<RgbImage> {
  const image = asRgb(await sample.readPixels());
  if (image.width !== sample.width || image.height !== sample.height) {
    const sizes = `its labels are for ${sample.width}×${sample.height} pixels, but it has ${image.width}×${image.height}`;
    throw new Error(`${sample.path ?? 'A sample'}: ${sizes}.`);
  }
  return image;
}

/**
 * Gives samples' pictures resized to fit a frame, and keeps them until `byteLimit` is reached. It never evicts:
 * every epoch reads every picture, so eviction would only trade one miss for another.
 */
export class ImageCache {
  private readonly images = new Map<Sample, RgbImage>();
  private bytes = 0;

  constructor(
    readonly frame: Size,
    private readonly byteLimit: number,
  ) {}

  async read(sample: Sample): Promise<RgbImage> {
    const cached = this.images.get(sample);
    if (cached) return cached;
    const image = resizeImage(await readSample(sample), planLetterbox(sample, this.frame).resized);
    if (this.bytes + image.data.length <= this.byteLimit) {
      this.images.set(sample, image);
      this.bytes += image.data.length;
    }
    return image;
  }
}
