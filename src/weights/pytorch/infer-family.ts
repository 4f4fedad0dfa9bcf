// Finds the spec that builds a file's network, so that `fromPretrained` can change it as it would any other.
import * as tf from '@tensorflow/tfjs';
import { isHead } from '../../heads/index.js';
import { connect } from '../../layers/wiring.js';
import { createModel } from '../../models/create-model.js';
import { families } from '../../models/families/index.js';
import { updateMetadata } from '../../models/metadata.js';
import type { ModelSpec, Variant } from '../../models/spec.js';
import { OptionError } from '../../support/errors.js';
import { type LayerArgs, type PlannedLayer, planOfSpec, signatureOf } from '../layer-plan.js';
import type { TorchModule } from './module.js';
import { type FileLayer, type FileNetwork, IMAGE } from './nodes.js';
import { entriesOf } from './pickle.js';

type Base = 'yolov5' | 'yolov5u' | 'yolov8' | 'yolo11' | 'yolo26';

const classOf = ({ layer }: PlannedLayer): string => layer.getClassName();

const stridesOf = ({ args }: PlannedLayer): unknown => args.strides ?? 1;

function baseOf({ layers, headSpec }: FileNetwork): Base {
  const has = (className: string, accepts?: (args: LayerArgs) => unknown): boolean =>
    layers.some((layer) => classOf(layer) === `Detection${className}` && (!accepts || accepts(layer.args)));
  if (headSpec.head === 'anchor') return 'yolov5';
  if (headSpec.head === 'endToEnd' || has('SPPF', ({ shortcut }) => shortcut)) return 'yolo26';
  if (has('C3k2') || has('C2PSA')) return 'yolo11';
  return has('ConvBnAct', ({ kernelSize }) => kernelSize === 6) && !has('C2f') ? 'yolov5u' : 'yolov8';
}

/** The description is only a hint. Where it is wrong, more layers get options of their own. */
function sizeOf(base: Base, model: TorchModule): Variant {
  const description = entriesOf(model.get('yaml'));
  const scales = entriesOf(description.get('scales'));
  const letter = description.get('scale') || [...scales.keys()][0];
  const multiples = scales.get(letter) ?? ['depth_multiple', 'width_multiple'].map((key) => description.get(key));
  const [depth, width] = [multiples].flat().map(Number);
  const sizes = Object.entries(families[base].sizes!);
  const [size, usual] =
    sizes.find(([name]) => name === letter) ?? sizes.find(([, other]) => other.width === width) ?? sizes[0];
  const factor = (found: number, expected: number): number => (found > 0 && found < 8 ? found / expected : 1);
  return { size: size as Variant['size'], depth: factor(depth, usual.depth), width: factor(width, usual.width) };
}

function ghostSwitchesOf({ layers }: FileNetwork): Variant {
  const neckStart = layers.findIndex((layer) => classOf(layer) === 'DetectionUpsample');
  const [backbone, neck] = [layers.slice(0, neckStart), layers.slice(neckStart)];
  const isBlock = ({ args }: PlannedLayer): boolean => args.unit === 'ghost';
  const isConv = (layer: PlannedLayer): boolean => classOf(layer) === 'DetectionGhostConv';
  return {
    ghostBackboneElan: backbone.some(isBlock),
    ghostBackboneTransition: backbone.some(isConv),
    ghostNeckElan: neck.some(isBlock),
    ghostNeckTransition: neck.some(isConv),
  };
}

/** Undefined if the family has no such network, as with a level that it lacks. */
function planIfValid(spec: ModelSpec): PlannedLayer[] | undefined {
  try {
    return planOfSpec(spec);
  } catch (error) {
    if (error instanceof OptionError) return undefined;
    throw error;
  }
}

/** Each of the file's layers that has a place in the family's network, with the layer that the family has there. */
function placesOf(layers: readonly FileLayer[], stock: readonly PlannedLayer[]): Map<FileLayer, PlannedLayer> {
  const places = new Map<FileLayer, PlannedLayer>();
  const names = new Map([[IMAGE, IMAGE]]);
  for (const layer of layers) {
    const inputs = layer.inputs.map((name) => names.get(name));
    const free = stock.filter(
      (other) => String(other.inputs) === String(inputs) && ![...places.values()].includes(other),
    );
    const place = isHead(layer.layer)
      ? stock.find(({ name }) => name === layer.name)
      : (free.find((other) => classOf(other) === classOf(layer) && stridesOf(other) === stridesOf(layer)) ??
        // With as many layers as the family has, this one is a replacement, and not an addition.
        free.find((other) => layers.length === stock.length && !isHead(other.layer)));
    if (place) places.set(layer, place);
    // What reads an added layer is where it would be without that.
    names.set(layer.name, place?.name ?? inputs[0]!);
  }
  return places;
}

/** The fewest of the file's arguments that make the family's layer compute the same. Undefined if none do. */
function optionsFor({ create, args, inputShapes }: FileLayer, place: PlannedLayer): LayerArgs | undefined {
  const wanted = signatureOf(() => create(args), inputShapes);
  const suffices = (options: LayerArgs): boolean =>
    signatureOf(() => place.create({ ...place.args, ...options }), inputShapes) === wanted;
  if (suffices({})) return {};
  let entries = Object.entries(args).filter(([key, value]) => value !== undefined && !['name', 'seed'].includes(key));
  if (!suffices(Object.fromEntries(entries))) return undefined;
  // Later options have defaults that follow from earlier ones.
  for (const entry of entries.toReversed()) {
    const rest = entries.filter((other) => other !== entry);
    if (suffices(Object.fromEntries(rest))) entries = rest;
  }
  return Object.fromEntries(entries);
}

function wireAsItIs(layers: readonly FileLayer[], nameOf: (layer: FileLayer) => string): tf.LayersModel {
  const image = tf.input({ name: IMAGE, shape: [null, null, 3] });
  const tensors = new Map([[IMAGE, image]]);
  for (const layer of layers) {
    const inputs = layer.inputs.map((name) => tensors.get(name)!);
    const made = layer.create({ ...layer.args, name: nameOf(layer) });
    tensors.set(layer.name, connect(made, inputs.length === 1 ? inputs[0] : inputs));
  }
  const outputs = layers.filter(({ layer }) => isHead(layer)).map(({ name }) => tensors.get(name)!);
  return tf.model({ name: 'detector', inputs: image, outputs });
}

/** A file's network with new weights, and the file's layer behind each of its layers' names. */
export function buildNetwork(
  network: FileNetwork,
  torchModel: TorchModule,
): { model: tf.LayersModel; sources: Map<string, FileLayer> } {
  const { layers, headSpec } = network;
  const base = baseOf(network);
  const spec: ModelSpec = {
    base,
    ...sizeOf(base, torchModel),
    ...ghostSwitchesOf(network),
    ...headSpec,
    activation: layers[0].args.activation as Variant['activation'],
    seed: 0,
  };
  const stock = planIfValid(spec);
  const places = placesOf(layers, stock ?? planOfSpec({ base, classes: 1 }));
  const nameOf = (layer: FileLayer): string => places.get(layer)?.name ?? layer.name;
  const sources = new Map(layers.map((layer) => [nameOf(layer), layer]));

  const byName = new Map(layers.map((layer) => [layer.name, nameOf(layer)]));
  const isWiredAlike = (layer: FileLayer): boolean =>
    String(places.get(layer)?.inputs) === String(layer.inputs.map((name) => byName.get(name) ?? name));
  const options =
    layers.length === stock?.length && layers.every(isWiredAlike)
      ? layers.map((layer) => optionsFor(layer, places.get(layer)!))
      : [undefined];
  if (options.every((own) => own !== undefined)) {
    const edits = options.flatMap((own, index) => (Object.keys(own).length > 0 ? [[nameOf(layers[index]), own]] : []));
    return {
      model: createModel({ ...spec, ...(edits.length > 0 && { layerOptions: Object.fromEntries(edits) }) }),
      sources,
    };
  }
  const model = wireAsItIs(layers, nameOf);
  const { size, head, activation, anchors } = spec;
  updateMetadata(model, { spec: { base, size, head, activation, anchors, backbone: 'custom', neck: 'custom' } });
  return { model, sources };
}
