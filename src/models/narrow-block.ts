// Rebuilds a block with only some of its channels.
import type * as tf from '@tensorflow/tfjs';
import { type Feature, nodesOf } from '../graph/feature.js';
import { inputFeature, variableFeature } from '../graph/primitives/sources.js';
import type { Block } from '../layers/block.js';
import type { WidthOverrides } from '../layers/width-overrides.js';
import { manifestOf } from './manifest.js';

/** The positions that stay along an axis of a feature or a weight. The default axis is the last. */
export type KeptChannels = (feature: Feature, axis?: number) => number[];

function copyWith(layer: Block, widthOverrides?: WidthOverrides): Block {
  const layerClass = layer.constructor as tf.serialization.SerializableConstructor<Block>;
  return layerClass.fromConfig(layerClass, {
    ...layer.getConfig(),
    widthOverrides: widthOverrides ? { ...widthOverrides } : null,
  });
}

/** The nodes between `inputs` and `output` that are told their shape: slices and reshapes. */
function shapedNodes(inputs: Feature[], output: Feature): Feature[] {
  const earlier = new Set(nodesOf(inputs));
  return nodesOf([output]).filter(
    (node) => !earlier.has(node) && node.inputs.length > 0 && Object(node.attributes).shape,
  );
}

/**
 * A new layer like `layer`, with the channels that `kept` names and no weights yet. `inputs` and `output` are the layer's
 * features in the graph that `kept` speaks of. It may have been narrowed before.
 */
export function narrowBlock(layer: Block, inputs: Feature[], output: Feature, kept: KeptChannels): Block {
  const nominalWidths = layer.widthOverrides?.inputs ?? inputs.map(({ channels }) => channels);
  const nominalInputs = inputs.map(({ shape }, index) => inputFeature(shape.with(3, nominalWidths[index])));
  const nominalShapes = new Map<string, number[]>();
  const plain = copyWith(layer);
  const nominalOutput = plain.trace(nominalInputs, ({ path, shape }) => nominalShapes.set(path, shape));

  const weights = manifestOf(layer).weights.map(({ weight, path }) => ({
    name: path,
    shape: weight.shape.map((_, axis) => kept(variableFeature(weight), axis).length),
  }));
  const isWhole =
    weights.every(({ name, shape }) => String(shape) === String(nominalShapes.get(name))) &&
    inputs.every((input, index) => kept(input).length === nominalWidths[index]);
  if (isWhole) return plain;

  const nominalNodes = shapedNodes(nominalInputs, nominalOutput);
  const ranges = shapedNodes(inputs, output)
    .filter((_, index) => nominalNodes[index].channels !== nominalNodes[index].inputs[0].channels)
    .map((node): [number, number] => {
      const start = (node.attributes as { starts?: number[] }).starts?.at(-1) ?? 0;
      return [kept(node.inputs[0]).filter((channel) => channel < start).length, kept(node).length];
    });
  return copyWith(layer, { inputs: nominalWidths, weights, ranges });
}
