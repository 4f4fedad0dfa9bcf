// A fused checkpoint has its batch norms folded into its convolutions. They load as identities, without statistics.
// Each layer records which of its own those are, so that the record goes wherever the layer does.
import type * as tf from '@tensorflow/tfjs';
import { isBlock } from '../layers/block.js';
import { type BatchNormEntry, manifestOf } from '../models/manifest.js';
import { leafLayers } from '../models/walk.js';

export function foldedNorms(model: tf.LayersModel): BatchNormEntry[] {
  return manifestOf(model).batchNorms.filter(({ layer, path }) => isBlock(layer) && layer.foldedNorms.includes(path));
}

/** The variances of the batch norms that are folded. */
export function foldedVariances(model: tf.LayersModel): Set<tf.LayerVariable> {
  return new Set(foldedNorms(model).map(({ variance }) => variance));
}

/** Replaces the record. */
export function recordFolded(model: tf.LayersModel, isFolded: (norm: BatchNormEntry) => boolean): void {
  for (const layer of leafLayers(model).filter(isBlock))
    layer.foldedNorms = manifestOf(layer).batchNorms.flatMap((norm) => (isFolded(norm) ? norm.path : []));
}
