// Groups the boxes of overlapping views by object. IoU alone would not do: a tile sees only a piece of an object on its edge,
// and a piece overlaps the whole too little. So boxes are compared only where both views could see. Each object grows
// from its best detection, and takes the best match from every other view of it.
import { type Box, clipBox, iou, longerSide, type ScoredBox, shareIn, type Size } from '../boxes/box.js';
import { BoxGrid } from '../boxes/box-grid.js';
import { SAME_OBJECT_IOU } from '../boxes/nms.js';
import { groupBy } from '../support/collections.js';
import { largest } from '../support/numbers.js';
import { EDGE_MARGIN } from './tiles.js';

/** The boxes that were found in one region of a picture, in the picture's pixels. */
export interface View {
  region: Box;
  /** How many of the picture's pixels the model saw as one. */
  pixel: number;
  found: ScoredBox[];
}

/** What is known of where an object lies. */
interface Extent extends Pick<View, 'region' | 'pixel'> {
  box: Box;
  /** For each edge, whether it is the region's and not the object's. */
  cut: boolean[];
}

/** One view's box of an object, or of a piece of it. */
export interface ViewDetection extends ScoredBox, Extent {
  view: View;
}

/** The IoU, in the region that two views share, above which they saw the same object. */
const AGREEMENT = 0.6;
/** A detection with less than this share of the first one's score may vote, but not enlarge the object. */
const MIN_SCORE_TO_EXTEND = 0.1;

/** Positive if `a` is further out than `b` on a box's side. */
const beyond = (a: number, b: number, side: number): number => (side < 2 ? b - a : a - b);
const lengthAlong = (box: Box, side: number): number => box[2 + (side % 2)] - box[side % 2];
const padded = (box: Box, by: number): Box => [box[0] - by, box[1] - by, box[2] + by, box[3] + by];

function detectionsOf(view: View, { width, height }: Size): ViewDetection[] {
  const { region, pixel } = view;
  const border = [0, 0, width, height];
  const isCut = (edge: number, side: number): boolean =>
    region[side] !== border[side] && beyond(region[side], edge, side) < EDGE_MARGIN * lengthAlong(region, side);
  return view.found.map((found) => ({ ...found, view, region, pixel, cut: found.box.map(isCut) }));
}

/** Whole boxes come before pieces, and slivers last. */
function priority({ score, cut, box, region }: ViewDetection): number {
  const depth = (axis: number): number =>
    cut[axis] || cut[axis + 2] ? lengthAlong(box, axis) / lengthAlong(region, axis) : 1;
  return score * depth(0) * depth(1);
}

/** Both boxes are padded by a pixel, which would otherwise decide the IoU of two slivers. */
function agreement(a: Extent, b: Extent): number {
  const shared = clipBox(a.region, b.region);
  const [ours, theirs] = [a, b].map(({ box }) => clipBox(padded(box, Math.max(a.pixel, b.pixel)), shared));
  return iou(ours, theirs);
}

/** Takes each cut edge from a view that saw further on that side. */
function extend(extent: Extent, { box, region, cut, pixel }: ViewDetection): void {
  for (const side of [0, 1, 2, 3]) {
    if (!extent.cut[side] || beyond(region[side], extent.region[side], side) <= 0) continue;
    [extent.box[side], extent.region[side], extent.cut[side]] = [box[side], region[side], cut[side]];
    extent.pixel = Math.max(extent.pixel, pixel);
  }
}

/** One object, and all that the views said of it. */
export interface Cluster {
  extent: Extent;
  members: ViewDetection[];
  /** The tiles that reach it, whether they found it or not. */
  tiles: View[];
}

export function clusterDetections(tiles: readonly View[], whole: View | undefined, image: Size): Cluster[] {
  const viewGrid = new BoxGrid<View>([{ box: tiles[0].region }]);
  for (const tile of tiles) viewGrid.add(tile.region, tile);
  // The whole picture is there for large objects. Small ones blur into each other in it.
  const needsWholeView = ({ box }: ScoredBox): boolean =>
    !viewGrid.some(box, ({ region }) => shareIn(box, region) === 1 && longerSide(box) < longerSide(region) / 2);
  const overview = whole ? [{ ...whole, found: whole.found.filter(needsWholeView) }] : [];

  const detections = [...tiles, ...overview].flatMap((view) => detectionsOf(view, image));
  const free = new Set(detections.sort((a, b) => priority(b) - priority(a)));
  const grids = new Map<View, BoxGrid<ViewDetection>>();
  for (const [view, own] of groupBy(detections, ({ view }) => view)) {
    const grid = new BoxGrid<ViewDetection>(own);
    for (const detection of own) grid.add(detection.box, detection);
    grids.set(view, grid);
  }
  const freeNear = (view: View, box: Box): ViewDetection[] =>
    grids
      .get(view)
      ?.near(clipBox(box, view.region))
      .filter((detection) => free.has(detection)) ?? [];

  /** A detection, and its view's guesses of other classes for the same box. */
  function take(first: ViewDetection): ViewDetection[] {
    const alike = freeNear(first.view, first.box).filter(({ box }) => iou(box, first.box) > SAME_OBJECT_IOU);
    const taken = [...groupBy([first, ...alike], ({ classId }) => classId).values()].map(([best]) => best);
    for (const detection of taken) free.delete(detection);
    return taken;
  }

  function grow(seed: ViewDetection): Cluster {
    const extent: Extent = { box: [...seed.box], region: [...seed.region], cut: [...seed.cut], pixel: seed.pixel };
    const members = [take(seed)];
    const asked = new Set([seed.view]);
    for (;;) {
      const reach = padded(extent.box, extent.pixel);
      const views = [...viewGrid.near(reach), ...overview].filter((view) => !asked.has(view));
      const view = bestOf(views, ({ region }) => shareIn(reach, region));
      if (!view) return { extent, members: members.flat(), tiles: [...asked].filter((one) => one !== overview[0]) };
      asked.add(view);
      const match = bestOf(freeNear(view, reach), (detection) => {
        const value = agreement(extent, detection);
        return value > AGREEMENT ? value ** 4 * detection.score * (detection.classId === seed.classId ? 2 : 1) : 0;
      });
      if (!match) continue;
      members.push(take(match));
      if (match.score >= MIN_SCORE_TO_EXTEND * seed.score) extend(extent, match);
    }
  }

  // `grow` deletes what it takes from `free`, so each detection that is reached starts a new object.
  return Array.from(free, grow);
}

/** The first item with the highest value, if that is above 0. */
function bestOf<Item>(items: readonly Item[], valueOf: (item: Item) => number): Item | undefined {
  const values = items.map(valueOf);
  const most = largest(values);
  return most > 0 ? items[values.indexOf(most)] : undefined;
}
