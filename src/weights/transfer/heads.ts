import type * as tf from '@tensorflow/tfjs';
import type { Priors } from '../../graph/decoding.js';
import { type HeadLevel, matchChannels } from '../../heads/head.js';
import { headOf, isHead, levelOf } from '../../heads/index.js';
import { headsOf, setPriors } from '../../models/detector-info.js';
import { readMetadata } from '../../models/metadata.js';
import { leafLayers } from '../../models/walk.js';
import { range } from '../../support/numbers.js';
import type { WeightAssignments } from './assignments.js';

/** For each of the target's classes, its id in the source or -1: by name, or by position if either has no names. */
function matchClasses(theirs: string[] | undefined, ours: string[] | undefined, levels: HeadLevel[]): number[] {
  const counts = levels.map(({ classCount }) => classCount);
  const isComparable = levels[0].learnsClasses || !levels[1].learnsClasses;
  return range(counts[1]).map((id) => {
    if (!isComparable) return -1;
    if (theirs && ours) return theirs.indexOf(ours[id]);
    return counts[0] === counts[1] ? id : -1;
  });
}

/** Keeps what the heads know of boxes, objects and shared classes, and the priors that those boxes refer to. */
export function transferHeads(source: tf.LayersModel, target: tf.LayersModel, assignments: WeightAssignments): void {
  const priors = new Map<tf.layers.Layer, Priors>();
  for (const head of leafLayers(target).filter(isHead)) {
    const donor = leafLayers(source).find((layer) => layer.name === head.name && headOf(layer) === headOf(head));
    if (!donor) continue;
    const [theirs, ours] = [donor, head].map(levelOf);
    const inputs = `${head.name}/implicit_add`;
    if (
      theirs.priors.length !== ours.priors.length ||
      String(assignments.source.get(inputs)?.shape) !== String(assignments.current(inputs).shape)
    )
      continue;
    priors.set(head, theirs.priors);

    const classIds = matchClasses(readMetadata(source).classes, readMetadata(target).classes, [theirs, ours]);
    const channels = matchChannels(theirs, ours, classIds);
    const isSame = theirs.classCount === ours.classCount && classIds.every((id, index) => id === index);
    for (const { originalName: name } of head.weights) {
      if (isSame || name === inputs) assignments.copy(name);
      else assignments.adaptChannels(name, assignments.take(name), (channel) => channels[channel]);
    }
  }
  if (priors.size > 0)
    setPriors(
      target,
      headsOf(target).map((head) => priors.get(head) ?? levelOf(head).priors),
    );
}
