import { type Box, boxArea, type ScoredBox, type Size } from '../boxes/box.js';
import { type NmsSettings, nonMaxSuppression, overlapLimits } from '../boxes/nms.js';
import { boxInSource, type Letterbox } from '../data/letterbox.js';
import { mergeViews } from './merge-tiles.js';
import type { View } from './tile-clusters.js';

/** What a model gave for one frame, before any box is suppressed. */
export interface Candidates {
  rows: Float32Array;
  letterbox: Letterbox;
}

export interface TileCandidates extends Candidates {
  region: Box;
}

/** In the pixels of the frame's source, by falling score. */
export function selectBoxes({ rows, letterbox }: Candidates, classCount: number, settings: NmsSettings): ScoredBox[] {
  return (
    nonMaxSuppression(rows, classCount, settings)
      .map((found) => ({ ...found, box: boxInSource(found.box, letterbox) }))
      // A box that lay wholly in the padding has been clipped to nothing.
      .filter(({ box }) => boxArea(box) > 0)
  );
}

/** The last of `views` may be the whole picture, after its tiles. */
export function selectFromTiles(
  views: readonly TileCandidates[],
  image: Size,
  classCount: number,
  settings: NmsSettings,
): ScoredBox[] {
  const tiles = views.map(({ region, ...candidates }): View => {
    const { source, resized } = candidates.letterbox;
    const found = selectBoxes(candidates, classCount, settings).map(({ box, ...rest }) => ({
      box: box.map((edge, side) => edge + region[side % 2]) as Box,
      ...rest,
    }));
    return { region, pixel: Math.max(source.width / resized.width, source.height / resized.height), found };
  });
  if (tiles.length === 1) return tiles[0].found;
  const whole = boxArea(tiles.at(-1)!.region) === image.width * image.height ? tiles.pop() : undefined;
  const merged = mergeViews(tiles, whole, image, overlapLimits(settings));
  return merged.filter(({ score }) => score > settings.scoreThreshold);
}
