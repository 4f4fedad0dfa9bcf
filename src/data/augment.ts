import { boundsOf, type Box, boxArea, clipBox, type LabelledBox, type Size } from '../boxes/box.js';
import { option, type Rules } from '../support/options.js';
import type { Random } from '../support/random.js';
import { scaleHsv } from './colour.js';
import type { Sample } from './dataset.js';
import { drawImage, type Placement } from './draw.js';
import { blankImage, type RgbImage } from './image.js';

/** A strength or a chance for each augmentation. 0 turns it off. */
export interface Augmentation {
  /** The chance that four pictures are joined. */
  mosaic: number;
  /** The zoom is drawn from 1 - scale to 1 + scale. */
  scale: number;
  /** The largest shift, as a share of the side. */
  translate: number;
  /** Each of these three is multiplied by a gain drawn from 1 - strength to 1 + strength. */
  hue: number;
  saturation: number;
  value: number;
  /** The chance of a left-right mirror. */
  flip: number;
}

export const augmentationRules: Rules<Augmentation> = {
  mosaic: option.between(0, 1).default(1),
  scale: option.between(0, 0.95).default(0.5),
  translate: option.between(0, 0.5).default(0.1),
  hue: option.between(0, 1).default(0.015),
  saturation: option.between(0, 1).default(0.7),
  value: option.between(0, 1).default(0.4),
  flip: option.between(0, 1).default(0.5),
};

export interface Tile {
  sample: Pick<Sample, 'width' | 'height' | 'objects'>;
  /** The sample's picture, resized to fit the frame. */
  image: RgbImage;
}

export interface Scene {
  image: RgbImage;
  objects: LabelledBox[];
}

/** Lays tiles out around the origin: one is centred on it, and four meet at a random point near it. */
function layOut(tiles: readonly Tile[], frame: Size, random: Random): Placement[] {
  const meetX = random.uniform(-0.5, 0.5) * frame.width;
  const meetY = random.uniform(-0.5, 0.5) * frame.height;
  return tiles.map(({ image: { width, height } }, index) => {
    const left = tiles.length === 1 ? -width / 2 : meetX - (index % 2 === 0 ? width : 0);
    const top = tiles.length === 1 ? -height / 2 : meetY - (index < 2 ? height : 0);
    return [left, top, left + width, top + height];
  });
}

/** Whether enough is left of a box to learn from. */
function survives(visible: Box, whole: Box): boolean {
  const sides = [visible[2] - visible[0], visible[3] - visible[1]];
  const shorter = Math.min(...sides);
  return shorter > 2 && Math.max(...sides) / shorter < 20 && boxArea(visible) > 0.1 * boxArea(whole);
}

function placeObjects({ sample }: Tile, [left, top, right, bottom]: Placement, frame: Size): LabelledBox[] {
  const toX = (x: number): number => left + (x / sample.width) * (right - left);
  const toY = (y: number): number => top + (y / sample.height) * (bottom - top);
  return sample.objects.flatMap(({ box, classId }) => {
    const [x1, y1, x2, y2] = clipBox(box, boundsOf(sample));
    const whole: Box = [Math.min(toX(x1), toX(x2)), toY(y1), Math.max(toX(x1), toX(x2)), toY(y2)];
    const visible = clipBox(whole, boundsOf(frame));
    return survives(visible, whole) ? [{ box: visible, classId }] : [];
  });
}

/** Makes one training picture from one tile, or from four as a mosaic. Each pixel is resampled only once. */
export function augment(tiles: readonly Tile[], frame: Size, settings: Augmentation, random: Random): Scene {
  const around = (centre: number, reach: number): number => random.uniform(centre - reach, centre + reach);
  const zoom = around(1, settings.scale);
  const zooms = [random.chance(settings.flip) ? -zoom : zoom, zoom];
  const origin = [frame.width, frame.height].map((side) => side * around(0.5, settings.translate));

  const image = blankImage(frame);
  const objects = layOut(tiles, frame, random).flatMap((laidOut, index) => {
    const placement = laidOut.map((edge, corner) => origin[corner % 2] + edge * zooms[corner % 2]) as Placement;
    drawImage(image, tiles[index].image, placement);
    return placeObjects(tiles[index], placement, frame);
  });
  scaleHsv(image, around(1, settings.hue), around(1, settings.saturation), around(1, settings.value));
  return { image, objects };
}
