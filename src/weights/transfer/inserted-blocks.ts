// Starts new attention and fusion so that they change no output: each multiplies by a constant, and the kernels that
// read it are divided by that constant.
import * as tf from '@tensorflow/tfjs';
import type { Feature } from '../../graph/feature.js';
import { activate } from '../../graph/primitives/activations.js';
import { conv } from '../../graph/primitives/conv.js';
import { maxPool, resize } from '../../graph/primitives/sampling.js';
import { weightOf } from '../../graph/primitives/sources.js';
import { type Block, isBlock } from '../../layers/block.js';
import { FUSION_EPSILON } from '../../layers/fusion/weighted-fusion.js';
import { inputShapesOf, readersOf } from '../../layers/tfjs-layers.js';
import { weightsWith } from '../../models/manifest.js';
import { leafLayers, traceAsWired } from '../../models/walk.js';
import { sum } from '../../support/numbers.js';
import { readValues, writeValues } from '../model-weights.js';
import type { WeightAssignments } from './assignments.js';

const nameOf = (weight: Feature): string => weightOf(weight)!.originalName;

/** The weights of the last convolutions before a layer's gates. At zero, they leave each gate half open. */
function gateWeights(layer: Block): string[] {
  const lastConvolutions = (node: Feature): Feature[] =>
    node.is(conv) ? node.inputs.slice(1) : node.inputs.flatMap(lastConvolutions);
  const gates = traceAsWired(layer).features.filter(
    (node) => node.is(activate) && /sigmoid/i.test(node.attributes.activation),
  );
  return [...new Set(gates.flatMap(lastConvolutions).map(nameOf))];
}

/** What a layer multiplies its input by once `zeroed` are zero, or undefined if it then does more than that. */
async function factorWithout(layer: Block, zeroed: string[]): Promise<number | undefined> {
  const before = await readValues(layer.weights.filter(({ originalName }) => zeroed.includes(originalName)));
  writeValues(new Map([...before].map(([weight, values]) => [weight, values.map(() => 0)])));
  const probe = tf.randomUniform([1, 4, 4, inputShapesOf(layer)[0][3]!], 1, 2, 'float32', 1);
  const output = layer.call(probe);
  const [inputs, outputs] = await Promise.all([probe.data(), output.data()]);
  tf.dispose([probe, output]);
  writeValues(before);
  const factor = outputs[0] / inputs[0];
  const isFactor =
    outputs.length === inputs.length &&
    outputs.every((value, index) => Math.abs(value / inputs[index] - factor) < 1e-4);
  return isFactor && factor > 0 ? factor : undefined;
}

async function startAttention(layer: Block, assignments: WeightAssignments): Promise<number | undefined> {
  const isNew = layer.weights.every(({ originalName }) => !assignments.results.has(originalName));
  const gates = isNew && inputShapesOf(layer).length === 1 ? gateWeights(layer) : [];
  const factor = gates.length > 0 ? await factorWithout(layer, gates) : undefined;
  for (const name of factor ? gates : []) assignments.adapt(name, () => 0);
  return factor;
}

/** Equal weights give each input of a weighted concatenation the same share. */
function startFusion(layer: Block, assignments: WeightAssignments): number | undefined {
  const { mode = 'concat', epsilon = FUSION_EPSILON } = layer.getConfig();
  const [weight] = weightsWith(layer, (role) => role === 'vector');
  const isConcat = mode === 'concat' && /^Detection(WeightedFusion|Transition|LTM|LTMBi)$/.test(layer.getClassName());
  if (!weight || !isConcat || assignments.results.has(weight.originalName)) return undefined;
  assignments.adapt(weight.originalName, () => 1);
  return 1 / (weight.shape[0]! + Number(epsilon));
}

const isConcatenation = (layer: tf.layers.Layer): boolean =>
  layer.getClassName() === 'Concatenate' ||
  (layer.getClassName() === 'DetectionWeightedFusion' && layer.getConfig().mode === 'concat');

/** A kernel, and the first of its input channels that a map fills. */
type KernelPart = [name: string, start: number];

/** The kernels that read the channels of a layer's output from `start` on, also behind pools, resizing and concatenation. */
function kernelsAfter(layer: tf.layers.Layer, start: number): KernelPart[] {
  return readersOf(layer).flatMap(({ reader, inputLayers }) => {
    const position = inputLayers.indexOf(layer);
    if (isConcatenation(reader))
      return kernelsAfter(
        reader,
        start +
          sum(
            inputShapesOf(reader)
              .slice(0, position)
              .map((shape) => shape[3]!),
          ),
      );
    if (!isBlock(reader)) {
      const kernels = weightsWith(reader, (role) => role === 'kernel' || role === 'depthwiseKernel');
      return kernels.map(({ originalName }): KernelPart => [originalName, start]);
    }
    const { inputs, features } = traceAsWired(reader);
    const isOutput = (feature: Feature): boolean =>
      feature.is(maxPool) || feature.is(resize)
        ? isOutput(feature.inputs[0])
        : inputLayers[inputs.indexOf(feature)] === layer;
    if (isOutput(features.at(-1)!)) return kernelsAfter(reader, start);
    return features.flatMap((node): KernelPart[] =>
      node.is(conv) && isOutput(node.inputs[0]) ? [[nameOf(node.inputs[1]), start]] : [],
    );
  });
}

export async function startAsIdentity(target: tf.LayersModel, assignments: WeightAssignments): Promise<void> {
  for (const layer of leafLayers(target).filter(isBlock)) {
    const factor = startFusion(layer, assignments) ?? (await startAttention(layer, assignments));
    if (!factor) continue;
    const { channels } = traceAsWired(layer).features.at(-1)!;
    for (const [name, start] of kernelsAfter(layer, 0).filter(([name]) => assignments.results.has(name))) {
      const [inputs, outputs] = assignments.current(name).shape.slice(-2);
      assignments.adapt(name, (value, index) => {
        const channel = (Math.floor(index / outputs) % inputs) - start;
        return channel >= 0 && channel < channels ? value / factor : value;
      });
    }
  }
}
