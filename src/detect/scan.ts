import { type Box, boxArea, type ScoredBox, type Size } from '../boxes/box.js';
import { type NmsSettings, nonMaxSuppression } from '../boxes/nms.js';
import { boxInSource, type Letterbox } from '../data/letterbox.js';
import { mergeViews } from './merge-tiles.js';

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

export function selectFromTiles(
  tiles: readonly TileCandidates[],
  image: Size,
  classCount: number,
  settings: NmsSettings,
): ScoredBox[] {
  const views = tiles.map((tile) => ({
    region: tile.region,
    found: selectBoxes(tile, classCount, settings).map((found) => ({
      ...found,
      box: found.box.map((edge, side) => edge + tile.region[side % 2]) as Box,
    })),
  }));
  return mergeViews(views, image, settings.classAgnostic ?? false).filter(
    ({ score }) => score > settings.scoreThreshold,
  );
}
