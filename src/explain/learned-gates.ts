// The factors that attention and fusion layers multiply by. They are found in each layer's graph, so a user's Block works too.
import * as tf from '@tensorflow/tfjs';
import type { ImageSize } from '../boxes/box.js';
import type { ImageSource } from '../detect/sources.js';
import { type Feature, nodesOf } from '../graph/feature.js';
import { multiply } from '../graph/primitives/arithmetic.js';
import { shares } from '../graph/primitives/reductions.js';
import { input, inputFeature } from '../graph/primitives/sources.js';
import { isBlock } from '../layers/block.js';
import { describeDetector, imageSizeOption } from '../models/detector-info.js';
import { leafLayers, runLayer, traceAsWired, walkModel } from '../models/walk.js';
import { resolveOptions } from '../support/options.js';
import { withDeviceErrors } from '../targets/index.js';
import { runGraph, takeValues } from '../targets/portable/run.js';
import type { HostTensor } from '../weights/arrays.js';
import { checkWeights } from '../weights/model-weights.js';
import { type HeatMap, inputOf, overSource } from './heat-map.js';

/** What one attention layer did to a picture. */
export interface AttentionMap {
  layer: string;
  /** What each place was multiplied by, as the mean over the channels. It is not rescaled. */
  map: HeatMap;
  /** Each factor in the order of use, as [height, width, channels] with 1 where it is shared. It covers the padded frame. */
  gates: HostTensor[];
}

/** What one weighted fusion has learned. */
export interface FusionWeights {
  layer: string;
  /** What each input is multiplied by, in the order of the inputs. */
  shares: number[];
}

/** The factors that take `input` to `output`, or undefined if more than multiplication does. */
function factorsBetween(input: Feature, output: Feature): Feature[] | undefined {
  if (output === input) return [];
  if (!output.is(multiply)) return undefined;
  const [a, b] = output.inputs;
  return factorsBetween(input, a)?.concat(b) ?? factorsBetween(input, b)?.concat(a);
}

export const attentionMapsOptions = { imageSize: imageSizeOption.help('As in `createDetector`.') };

/** The maps that each attention layer applies to a picture. */
export async function attentionMaps(
  model: tf.LayersModel,
  source: ImageSource,
  options: { imageSize?: ImageSize } = {},
): Promise<AttentionMap[]> {
  const { imageSize } = resolveOptions('attentionMaps', options, attentionMapsOptions, {
    info: describeDetector(model),
  });
  const { letterbox, tensor } = await inputOf(source, imageSize);
  await checkWeights('attentionMaps', model);
  const found: { layer: string; map: tf.Tensor; gates: tf.Tensor[] }[] = [];
  const visit = (layer: tf.layers.Layer, inputs: tf.Tensor[]): tf.Tensor[] => {
    const [x] = inputs;
    const input = inputFeature(x.shape);
    const factors = isBlock(layer) && inputs.length === 1 ? factorsBetween(input, layer.trace([input])) : undefined;
    if (factors?.length) {
      const gates = runGraph(factors, new Map([[input, x]]));
      const applied = gates.reduce((product, gate) => tf.mul(product, gate), tf.onesLike(x));
      found.push({
        layer: layer.name,
        map: tf.keep(overSource(tf.mean(applied, 3, true), letterbox)),
        gates: gates.map(tf.keep),
      });
    }
    return runLayer(layer, inputs);
  };
  const read = async ({ layer, map, gates }: (typeof found)[number]): Promise<AttentionMap> => ({
    layer,
    map: { ...letterbox.resized, values: await map.data<'float32'>() },
    gates: await Promise.all(
      gates.map(async (gate) => ({ shape: gate.shape.slice(1), values: await gate.data<'float32'>() })),
    ),
  });
  try {
    await withDeviceErrors(() => tf.tidy(() => void walkModel(model, [tensor()], visit)));
    return await Promise.all(found.map(read));
  } finally {
    tf.dispose(found.flatMap(({ map, gates }) => [map, ...gates]));
  }
}

/** The learned shares of every weighted fusion in a model. */
export function fusionWeights(model: tf.LayersModel): Promise<FusionWeights[]> {
  const fusions = leafLayers(model)
    .filter(isBlock)
    .flatMap((layer) => {
      const isLearned = (feature: Feature): boolean => !nodesOf([feature]).some((node) => node.is(input));
      const features = traceAsWired(layer).features.filter((feature) => feature.is(shares) && isLearned(feature));
      return runGraph(features).map(async (values) => ({
        layer: layer.name,
        shares: Array.from(await takeValues(values)),
      }));
    });
  return Promise.all(fusions);
}
