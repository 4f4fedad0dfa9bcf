// What a model computes, beyond what its layers' options say: their wiring, and the code of the user's own layers.
// The layers of this library and of TensorFlow.js are known by their options, so a later release may rewrite them.
import * as tf from '@tensorflow/tfjs';
import { type ImageSize, sizeOf } from '../../boxes/box.js';
import { stockLowerings } from '../../compile/stock-layers.js';
import { inputFeature, weightOf } from '../../graph/primitives/sources.js';
import { type Block, isBlock } from '../../layers/block.js';
import { pathInLayer } from '../../models/manifest.js';
import { layerClasses } from '../../models/register.js';
import { leafLayers, outputShapes, runLayer, walkModel } from '../../models/walk.js';
import { inDependencyOrder } from '../../support/graph.js';
import { product } from '../../support/numbers.js';
import { Random } from '../../support/random.js';
import { asStored, firstDifference, isClose, type Sketch, sketchOf } from './compare.js';

type Layer = tf.layers.Layer;

/** Wide enough for TF32, which NVIDIA's cards use in place of float32. */
const PROBE_TOLERANCE = 3e-3;

/** One application of a layer. */
interface GraphNode {
  /** Only for messages, since generated names depend on what else a process has built. */
  title: string;
  /** The layer's position in the model. */
  layer: number;
  /** Each is <node>:<which of its outputs>. */
  inputs: string[];
  /** The primitives of a user's `Block`. */
  ops: object[] | null;
  /** What a layer that cannot be traced gives for fixed inputs and weights. Null if that is not known. */
  probe: Sketch | null;
}

export interface GraphIdentity {
  nodes: GraphNode[];
  outputs: string[];
}

function traceOps(layer: Block, shapes: tf.Shape[]): object[] {
  const inputs = shapes.map(inputFeature);
  // Depth first, so that the order in which `forward` happens to make its features does not matter.
  const features = inDependencyOrder([...inputs, layer.trace(inputs)]);
  const ops = features.map((feature) => {
    const weight = weightOf(feature);
    return {
      kind: feature.primitive.name,
      ...(weight ? { weight: pathInLayer(layer, weight) } : (feature.attributes as object)),
      inputs: feature.inputs.map((input) => features.indexOf(input)),
      shape: feature.shape,
    };
  });
  return asStored(ops);
}

/** Gives the outputs as one vector, and leaves the weights as they were. */
function runOnFixedValues(layer: Layer, shapes: tf.Shape[]): tf.Tensor {
  const random = new Random(0);
  const draw = (shape: tf.Shape, min: number, max: number): tf.Tensor =>
    tf.rand(shape as number[], () => random.uniform(min, max));
  // Wide enough to pass the bends of the usual activations.
  const inputs = shapes.map((shape) => draw(shape, -8, 8));
  if (!layer.built) runLayer(layer, inputs);

  // Not `write`, which would apply a weight's constraint.
  const variables = layer.weights
    .map((weight) => weight.read() as tf.Variable)
    .filter(({ dtype }) => dtype === 'float32');
  const before = variables.map((variable) => variable.clone());
  try {
    // Positive, since one may be a variance.
    for (const variable of variables)
      variable.assign(draw(variable.shape, 0, product(variable.shape.slice(0, -1)) ** -0.5));
    return tf.concat(runLayer(layer, inputs).map((output) => tf.cast(tf.reshape(output, [-1]), 'float32')));
  } finally {
    variables.forEach((variable, index) => variable.assign(before[index]));
  }
}

async function probe(layer: Layer, shapes: tf.Shape[], onCopy: boolean): Promise<Sketch | null> {
  let copy: Layer | undefined;
  let output: tf.Tensor | undefined;
  try {
    const layerClass = layer.constructor as tf.serialization.SerializableConstructor<Layer>;
    if (onCopy) copy = layerClass.fromConfig(layerClass, layer.getConfig());
    output = tf.tidy(() => runOnFixedValues(copy ?? layer, shapes));
    return sketchOf(await output.data());
  } catch {
    // It may need inputs of a special kind, such as indices.
    return null;
  } finally {
    output?.dispose();
    for (const weight of copy?.weights ?? []) weight.dispose();
  }
}

const isOurs = (layer: Layer): boolean => (layerClasses as unknown[]).includes(layer.constructor);
const isKnownStock = (layer: Layer): boolean =>
  layer.getClassName() in stockLowerings && Object.hasOwn(layer.constructor, 'className');

/** With `onCopies`, it probes new layers of the same class and options in place of the model's. */
export async function identifyGraph(
  model: tf.LayersModel,
  imageSize: ImageSize,
  onCopies = false,
): Promise<GraphIdentity> {
  const { height, width } = sizeOf(imageSize);
  const layers = leafLayers(model);
  const applied: { layer: Layer; inputs: string[]; shapes: tf.Shape[] }[] = [];
  const outputs = walkModel(model, [{ id: 'image', shape: [1, height, width, 3] as tf.Shape }], (layer, inputs) => {
    const shapes = inputs.map(({ shape }) => shape);
    const node = applied.push({ layer, inputs: inputs.map(({ id }) => id), shapes }) - 1;
    return outputShapes(layer, shapes).map((shape, index) => ({ id: `${node}:${index}`, shape }));
  });

  const nodes: GraphNode[] = [];
  for (const { layer, inputs, shapes } of applied) {
    nodes.push({
      title: `${layer.getClassName()} "${layer.name}"`,
      layer: layers.indexOf(layer),
      inputs,
      ops: isBlock(layer) && !isOurs(layer) ? traceOps(layer, shapes) : null,
      probe: isBlock(layer) || isKnownStock(layer) ? null : await probe(layer, shapes, onCopies),
    });
  }
  return { nodes, outputs: outputs.map(({ id }) => id) };
}

/** `graph` without the probes on which two builds of the same code disagree, as they do if a layer draws random numbers. */
export function withoutRandomProbes(graph: GraphIdentity, one: GraphIdentity, other: GraphIdentity): GraphIdentity {
  const nodes = graph.nodes.map((node, index) => {
    const [a, b] = [one, other].map(({ nodes }) => nodes[index]?.probe);
    return a && b && isClose(a, b, PROBE_TOLERANCE / 100) ? node : { ...node, probe: null };
  });
  return { ...graph, nodes };
}

function nodeDifference(stored: GraphNode, current: GraphNode): string | undefined {
  const { title } = current;
  if (stored.layer !== current.layer || String(stored.inputs) !== String(current.inputs))
    return `the wiring differs at ${title}`;
  if (!stored.ops !== !current.ops) return `${title} is of another class with the same name`;
  const ops = firstDifference(stored.ops, current.ops, 'ops');
  if (ops) return `the code of ${title} differs: its ${ops}`;
  if (stored.probe && current.probe && !isClose(stored.probe, current.probe, PROBE_TOLERANCE))
    return `the code of ${title} differs: it gives other outputs for the same inputs and weights`;
  return undefined;
}

export function graphDifference(stored: GraphIdentity, current: GraphIdentity): string | undefined {
  const outline = ({ nodes, outputs }: GraphIdentity): string => `${nodes.length} ${outputs}`;
  return (
    current.nodes
      .map((node, index) => stored.nodes[index] && nodeDifference(stored.nodes[index], node))
      .find(Boolean) ?? (outline(stored) === outline(current) ? undefined : 'the wiring of the outputs differs')
  );
}
