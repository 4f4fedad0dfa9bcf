import { basename, dirname, extname } from 'node:path';
import type { OverlayOptions } from 'sharp';
import { asRgb, type RgbImage } from '../data/image.js';
import type { Detection } from '../detect/detector.js';
import { detectionsToSvg, type DrawOptions } from '../detect/drawing.js';
import { colourHeatMap, type HeatMap } from '../explain/heat-map.js';
import { OptionError } from '../support/errors.js';
import { DiskFolder } from './disk-folder.js';
import { loadCodec } from './image-files.js';

/** What `writeImage` draws over a picture. */
export interface WriteImageOptions extends DrawOptions {
  detections?: readonly Detection[];
  heatMap?: HeatMap;
}

const FORMATS = new Map([
  ['.png', 'png'],
  ['.jpg', 'jpeg'],
  ['.jpeg', 'jpeg'],
  ['.webp', 'webp'],
] as const);

/** Writes a PNG, JPEG or WebP file, with any heat map and boxes drawn over the picture. */
export async function writeImage(
  path: string,
  image: RgbImage,
  { detections = [], heatMap, ...drawing }: WriteImageOptions = {},
): Promise<void> {
  const format = FORMATS.get(extname(path).toLowerCase() as never);
  if (!format)
    throw new OptionError(`${path}: the name must end in one of ${[...FORMATS.keys()].join(', ')}.`, { file: path });
  const sharp = await loadCodec();
  const { width, height, data } = asRgb(image);

  const overlays: OverlayOptions[] = [];
  if (heatMap) {
    const colours = sharp(colourHeatMap(heatMap).data, {
      raw: { width: heatMap.width, height: heatMap.height, channels: 4 },
    });
    overlays.push({
      input: await colours.resize(width, height, { fit: 'fill' }).raw().toBuffer(),
      raw: { width, height, channels: 4 },
    });
  }
  if (detections.length > 0) overlays.push({ input: Buffer.from(detectionsToSvg(detections, image, drawing)) });
  const bytes = await sharp(data, { raw: { width, height, channels: 3 } })
    .composite(overlays)
    .toFormat(format)
    .toBuffer();
  await new DiskFolder(dirname(path)).write(basename(path), bytes);
}
