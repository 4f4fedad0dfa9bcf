import type * as tf from '@tensorflow/tfjs';
import type { Priors } from '../../graph/decoding.js';
import type { Feature } from '../../graph/feature.js';
import { conv } from '../../graph/primitives/conv.js';
import { weightOf } from '../../graph/primitives/sources.js';
import { type HeadLevel, matchChannels } from '../../heads/head.js';
import { headOf, isHead, levelOf } from '../../heads/index.js';
import { isBlock } from '../../layers/block.js';
import { headsOf, setPriors } from '../../models/detector-info.js';
import { readMetadata } from '../../models/metadata.js';
import { leafLayers, traceAsWired } from '../../models/walk.js';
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

/** The weights whose last axis runs over a feature's channels: those of its last convolution, and any after that. */
function outputWeights(feature: Feature): tf.LayerVariable[] {
  const weight = weightOf(feature);
  return weight ? [weight] : feature.inputs.slice(feature.is(conv) ? 1 : 0).flatMap(outputWeights);
}

/** Keeps what the heads know of boxes, objects and shared classes, and the priors that those boxes refer to. */
export function transferHeads(source: tf.LayersModel, target: tf.LayersModel, assignments: WeightAssignments): void {
  const priors = new Map<tf.layers.Layer, Priors>();
  for (const head of leafLayers(target).filter(isBlock).filter(isHead)) {
    const donor = leafLayers(source).find((layer) => layer.name === head.name && headOf(layer) === headOf(head));
    if (!donor) continue;
    const [theirs, ours] = [donor, head].map(levelOf);
    const perOutput = outputWeights(traceAsWired(head).features.at(-1)!);
    const fits = (weight: tf.LayerVariable): boolean => {
      const fixedSizes = (shape?: readonly unknown[]): string =>
        String(perOutput.includes(weight) ? shape?.slice(0, -1) : shape);
      return fixedSizes(assignments.source.get(weight.originalName)?.shape) === fixedSizes(weight.shape);
    };
    if (theirs.priors.length !== ours.priors.length || !head.weights.every(fits)) continue;
    priors.set(head, theirs.priors);

    const classIds = matchClasses(readMetadata(source).classes, readMetadata(target).classes, [theirs, ours]);
    const channels = matchChannels(theirs, ours, classIds);
    const isSame = theirs.classCount === ours.classCount && classIds.every((id, index) => id === index);
    for (const weight of head.weights) {
      const name = weight.originalName;
      if (isSame || !perOutput.includes(weight)) assignments.copy(name);
      else assignments.adaptChannels(name, assignments.take(name), (channel) => channels[channel]);
    }
  }
  if (priors.size > 0)
    setPriors(
      target,
      headsOf(target).map((head) => priors.get(head) ?? levelOf(head).priors),
    );
}
