// A fused checkpoint has its batch norms folded into its convolutions. They load as identities, without statistics.
// Each layer records which of its own those are, so that the record goes wherever the layer does.
import type * as tf from '@tensorflow/tfjs';
import { type Block, isBlock } from '../layers/block.js';
import { leafLayers } from '../models/walk.js';
import { pathInLayer } from './model-weights.js';

const VARIANCE = '/moving_variance';

/** The variance of each batch norm of a layer, and the norm's path. */
function normsOf(layer: Block): [tf.LayerVariable, string][] {
  return layer.weights
    .filter(({ originalName }) => originalName.endsWith(VARIANCE))
    .map((variance) => [variance, pathInLayer(layer, variance).slice(0, -VARIANCE.length)]);
}

/** The variances of the batch norms that are folded. */
export function foldedVariances(model: tf.LayersModel): Set<tf.LayerVariable> {
  return new Set(
    leafLayers(model)
      .filter(isBlock)
      .flatMap((layer) =>
        normsOf(layer).flatMap(([variance, path]) => (layer.foldedNorms.includes(path) ? variance : [])),
      ),
  );
}

/** Replaces the record. */
export function recordFolded(model: tf.LayersModel, isFolded: (variance: tf.LayerVariable) => boolean): void {
  for (const layer of leafLayers(model).filter(isBlock))
    layer.foldedNorms = normsOf(layer).flatMap(([variance, path]) => (isFolded(variance) ? path : []));
}
