import type * as tf from '@tensorflow/tfjs';
import { BOX_FIELDS } from '../../boxes/nms.js';
import { DetectionHead, isHead } from '../../heads/anchor/detection-head.js';
import { headsOf, setAnchors } from '../../models/detector-info.js';
import { readMetadata } from '../../models/metadata.js';
import { leafLayers } from '../../models/walk.js';
import { range } from '../../support/numbers.js';
import type { WeightAssignments } from './assignments.js';

const classCountOf = (head: DetectionHead): number => Number(head.getConfig().classes);

/** For each of the target's classes, its id in the source or -1: by name, or by position if either has no names. */
function matchClasses(theirs: string[] | undefined, ours: string[] | undefined, counts: number[]): number[] {
  // The class output of a one-class model is never trained.
  const isComparable = counts[0] > 1 || counts[1] === 1;
  return range(counts[1]).map((id) => {
    if (!isComparable) return -1;
    if (theirs && ours) return theirs.indexOf(ours[id]);
    return counts[0] === counts[1] ? id : -1;
  });
}

/** Keeps what the heads know of boxes, objectness and shared classes, and the anchors that those boxes refer to. */
export function transferHeads(source: tf.LayersModel, target: tf.LayersModel, assignments: WeightAssignments): void {
  const anchors = new Map<DetectionHead, DetectionHead['anchors']>();
  for (const head of leafLayers(target).filter(isHead)) {
    const donor = leafLayers(source)
      .filter(isHead)
      .find(({ name }) => name === head.name);
    const inputs = `${head.name}/implicit_add`;
    if (
      donor?.anchors.length !== head.anchors.length ||
      String(assignments.source.get(inputs)?.shape) !== String(assignments.current(inputs).shape)
    )
      continue;
    anchors.set(head, donor.anchors);

    const counts = [donor, head].map(classCountOf);
    const classIds = matchClasses(readMetadata(source).classes, readMetadata(target).classes, counts);
    const fields = [...range(BOX_FIELDS), ...classIds.map((id) => (id < 0 ? undefined : BOX_FIELDS + id))];
    const channels = range(head.anchors.length).flatMap((anchor) =>
      fields.map((field) => (field === undefined ? undefined : anchor * (BOX_FIELDS + counts[0]) + field)),
    );
    const isSame = counts[0] === counts[1] && classIds.every((id, index) => id === index);
    for (const { originalName: name } of head.weights) {
      if (isSame || name === inputs) assignments.copy(name);
      else assignments.adaptChannels(name, assignments.take(name), (channel) => channels[channel]);
    }
  }
  if (anchors.size > 0)
    setAnchors(
      target,
      headsOf(target).map((head) => anchors.get(head) ?? head.anchors),
    );
}
