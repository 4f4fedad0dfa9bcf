import type * as tf from '@tensorflow/tfjs';
import { sidesRule, sizeOf } from '../boxes/box.js';
import { countMacs } from '../graph/feature.js';
import { inputFeature } from '../graph/primitives/sources.js';
import { isBlock } from '../layers/block.js';
import { product, sum } from '../support/numbers.js';
import { option, type OptionsOf, readOptions } from '../support/options.js';
import { isKernel, isStatistic, isTransposed, type Role, weightsWith } from './manifest.js';
import { readMetadata } from './metadata.js';
import { outputShapes, walkModel } from './walk.js';

/** One layer's share of a profile. */
export interface LayerProfile {
  name: string;
  className: string;
  outputShape: number[];
  params: number;
  macs: number;
}

/** What `profile` counts. */
export interface ModelProfile {
  /** Learned parameters, frozen or not. Batch norm's moving statistics are left out, as in PyTorch. */
  params: number;
  /** Multiply-accumulates of convolutions, dense layers and attention, for one image. */
  macs: number;
  layers: LayerProfile[];
}

export const profileOptions = {
  imageSize: sidesRule(option.integer())
    .optional()
    .help(
      "A side, or [height, width]. Unset, it is the model's fixed input size, else the size that it was trained at, else 640.",
    ),
};

/**
 * The options of `profile`.
 * @interface
 */
export type ProfileOptions = OptionsOf<typeof profileOptions>;

function weightCount(layer: tf.layers.Layer, counts: (role: Role) => boolean): number {
  return sum(weightsWith(layer, counts).map((weight) => weight.read().size));
}

function layerMacs(layer: tf.layers.Layer, inputs: tf.Shape[], output: tf.Shape): number {
  if (isBlock(layer)) return countMacs([layer.trace(inputs.map(inputFeature))]);
  // Stock convolutions and dense layers use each kernel value once per position.
  const positions = isTransposed(layer) ? inputs[0] : output;
  return product(positions.slice(1, -1) as number[]) * weightCount(layer, isKernel);
}

/** Counts a model's parameters and multiply-accumulates, in total and by layer, without running it. */
export function profile(model: tf.LayersModel, options: ProfileOptions = {}): ModelProfile {
  const { imageSize } = readOptions('profile', options, profileOptions);
  const trainedAt = readMetadata(model).imageSize;
  const { height, width } = sizeOf(imageSize ?? (trainedAt === 'unknown' ? undefined : trainedAt) ?? 640);
  const inputShapes = model.inputs.map(({ shape }): tf.Shape => {
    if (shape.length !== 4) return [1, ...shape.slice(1)];
    return imageSize ? [1, height, width, shape[3]] : [1, shape[1] ?? height, shape[2] ?? width, shape[3]];
  });

  const rows = new Map<tf.layers.Layer, LayerProfile>();
  walkModel(model, inputShapes, (layer, inputs) => {
    const outputs = outputShapes(layer, inputs);
    rows.set(layer, {
      name: layer.name,
      className: layer.getClassName(),
      outputShape: outputs[0] as number[],
      params: weightCount(layer, (role) => !isStatistic(role)),
      // A layer that is applied twice costs twice, but has its weights once.
      macs: (rows.get(layer)?.macs ?? 0) + layerMacs(layer, inputs, outputs[0]),
    });
    return outputs;
  });
  const layers = [...rows.values()];
  return { params: sum(layers.map((row) => row.params)), macs: sum(layers.map((row) => row.macs)), layers };
}
