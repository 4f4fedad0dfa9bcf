// The views of each object vote on its box and its class.
import { type Box, type ScoredBox, shareIn, type Size } from '../boxes/box.js';
import { type OverlapLimits, suppress } from '../boxes/nms.js';
import { groupBy } from '../support/collections.js';
import { largest, sum } from '../support/numbers.js';
import { type Cluster, clusterDetections, type View, type ViewDetection } from './tile-clusters.js';

/** The share of its score that a piece keeps if no view completes it. */
const PIECE_WEIGHT = 0.5;

/** A view that holds little of an object says little about it. */
const weightOf = (box: Box, { region }: View): number => shareIn(box, region) ** 2;

/** The weighted median of where some detections put an edge. Unlike a mean, it ignores a stray box of another object. */
function medianEdge(detections: readonly ViewDetection[], side: number, object: Box): number | undefined {
  const sorted = detections.toSorted((a, b) => a.box[side] - b.box[side]);
  const weights = sorted.map(({ score, view }) => score * weightOf(object, view));
  let rest = sum(weights) / 2;
  return sorted.find((_, index) => weights[index] > 0 && (rest -= weights[index]) <= 0)?.box[side];
}

/** Tiles are sharper than the whole picture, so they decide if they agree with it. */
function edgeOf({ extent, members, tiles }: Cluster, side: number): number {
  const uncut = members.filter(({ cut }) => !cut[side]);
  const inTiles = uncut.filter(({ view }) => tiles.includes(view));
  const byAll = medianEdge(uncut, side, extent.box) ?? extent.box[side];
  const byTiles = medianEdge(inTiles, side, extent.box) ?? byAll;
  return Math.abs(byTiles - byAll) <= largest(uncut.map(({ pixel }) => pixel)) ? byTiles : byAll;
}

/** A class's score is its mean over the views. A tile that had as good a look as any, and found nothing, gives 0. */
function votedBoxes(cluster: Cluster): ScoredBox[] {
  const { extent, members, tiles } = cluster;
  const box = extent.box.map((_, side) => edgeOf(cluster, side)) as Box;
  if (box[2] <= box[0] || box[3] <= box[1]) return [];
  const weigh = (view: View): number => weightOf(box, view);
  const finders = [...new Set(members.map(({ view }) => view))];
  const bestLook = largest(finders.map(weigh));
  const voters = new Set([...finders, ...tiles.filter((view) => weigh(view) >= bestLook - 1e-9)]);
  const isPiece = extent.cut.includes(true);
  // A tile with as good a view saw no such object, so this piece belongs to a neighbouring one.
  if (isPiece && voters.size > finders.length) return [];
  const scale = (isPiece ? PIECE_WEIGHT : 1) / sum([...voters].map(weigh));
  return [...groupBy(members, ({ classId }) => classId)].map(([classId, votes]) => ({
    box: [...box],
    classId,
    score: scale * sum(votes.map(({ score, view }) => score * weigh(view))),
  }));
}

/** Gives each object once, by falling score. `whole` is a view of the whole picture. */
export function mergeViews(
  tiles: readonly View[],
  whole: View | undefined,
  image: Size,
  limits: OverlapLimits,
): ScoredBox[] {
  const voted = clusterDetections(tiles, whole, image).flatMap(votedBoxes);
  return suppress(
    voted.sort((a, b) => b.score - a.score),
    limits,
  );
}
