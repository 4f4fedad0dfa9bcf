import type { Sharp } from 'sharp';
import type { Size } from '../boxes/box.js';
import type { RgbImage } from '../data/image.js';
import { messageOf, peerError } from '../support/errors.js';

/** About eight times a 6960×4640 photo. */
const MAX_PIXELS = 2 ** 28;

type Codec = (typeof import('sharp'))['default'];

export async function loadCodec(): Promise<Codec> {
  const sharp = await import('sharp').catch((cause) => Promise.reject(peerError('Reading images', 'sharp', cause)));
  return sharp.default;
}

async function withImage<T>(path: string, read: (image: Sharp) => Promise<T>): Promise<T> {
  const sharp = await loadCodec();
  try {
    // Cameras write files that make the decoder warn. Only lost pixels are a reason to refuse one.
    return await read(sharp(path, { limitInputPixels: MAX_PIXELS, failOn: 'error', autoOrient: true }));
  } catch (cause) {
    throw new Error(`${path}: cannot be read as an image (${messageOf(cause).split('\n')[0]}).`, { cause });
  }
}

/** Decodes a JPEG, PNG, WebP or TIFF file to 8-bit RGB, turned upright by its EXIF orientation. */
export function readImage(path: string): Promise<RgbImage> {
  return withImage(path, async (image) => {
    const { data, info } = await image
      .removeAlpha()
      .toColourspace('srgb')
      .raw({ depth: 'uchar' })
      .toBuffer({ resolveWithObject: true });
    return { width: info.width, height: info.height, data };
  });
}

/** The size that `readImage` would give, from the file's header alone. */
export function readImageSize(path: string): Promise<Size> {
  return withImage(path, async (image) => (await image.metadata()).autoOrient);
}
