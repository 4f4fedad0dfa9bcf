// Wires the nodes of a YOLOv5, YOLOv8, YOLO11 or YOLO26 file as they are, whatever a user has added or moved.
import * as tf from '@tensorflow/tfjs';
import { BOX_FIELDS } from '../../heads/anchor/detection-head.js';
import { hiddenWidths } from '../../heads/decoupled/decoupled-head.js';
import { heads, levelOf } from '../../heads/index.js';
import type { AddLayer } from '../../layers/wiring.js';
import { type Level, LEVELS } from '../../models/pyramid.js';
import type { ModelSpec } from '../../models/spec.js';
import { FileError } from '../../support/errors.js';
import { range } from '../../support/numbers.js';
import { type PlannedLayer, planOf } from '../layer-plan.js';
import { activationOf, filtersOf, readBlock } from './blocks.js';
import type { TorchModel } from './checkpoint.js';
import { officialKey } from './keys.js';
import type { TorchModule } from './module.js';

/** An image of this side shows each map's stride. */
const PROBE_SIDE = 1024;

export const IMAGE = 'image';

export interface FileLayer extends PlannedLayer {
  /** The file's key for the weight at a path. */
  keyOf(path: string): string;
}

export interface FileNetwork {
  /** In the file's order, with the heads last. */
  layers: FileLayer[];
  /** The prefixes of the nodes that no head reads, as when a user has dropped a level from the head alone. */
  idle: string[];
  /** What a spec needs to give these heads. */
  headSpec: ModelSpec;
}

function anchorHeadOf(head: TorchModule, { tensors }: TorchModel, strides: number[]): ModelSpec {
  const { shape = [], values = [] } = tensors.get(`${head.prefix}anchors`) ?? {};
  const classes = head.at('m.0').side('out_channels') / shape[1] - BOX_FIELDS;
  if (String(shape) !== String([strides.length, shape[1], 2]) || !Number.isInteger(classes))
    throw new FileError('its anchors are missing or do not fit its head');
  // They are stored in cells.
  const anchors = strides.map((stride, level) =>
    range(shape[1]).map((anchor) => [0, 1].map((side) => stride * values[2 * (level * shape[1] + anchor) + side])),
  );
  return { head: 'anchor', classes, anchors };
}

/** Fusing deletes YOLO26's one-to-many head, which training needs. It starts again as a copy of the other. */
const branchOf = (head: TorchModule, name: string): TorchModule => head.find(name) ?? head.at(`one2one_${name}`);

function decoupledHeadOf(head: TorchModule, finestChannels: number): ModelSpec {
  const [box, scores] = ['cv2', 'cv3'].map((name) => branchOf(head, name).at('0'));
  const [classes, bins] = [scores.at('2').side('out_channels'), box.at('2').side('out_channels') / 4];
  const widths = { boxFilters: filtersOf(box.at('1')), classFilters: scores.at('2').side('in_channels') };
  const areUsual = tf.util.arraysEqual(
    Object.values(widths),
    Object.values(hiddenWidths(finestChannels, { classes, bins })),
  );
  return {
    head: head.children.has('one2one_cv2') ? 'endToEnd' : 'decoupled',
    classes,
    bins,
    classBranch: scores.at('0').kind === 'Sequential' ? 'separable' : 'plain',
    activation: activationOf(box.at('0')),
    ...(!areUsual && widths),
  };
}

function headKey(head: TorchModule, layer: tf.layers.Layer, strides: number[], path: string): string {
  const { stride, oneToOne } = levelOf(layer);
  const [part, ...rest] = path.split('/');
  const branch = { box: 'cv2', class: 'cv3' }[part] ?? 'm';
  return `${branchOf(head, (oneToOne ? 'one2one_' : '') + branch).prefix}${strides.indexOf(stride)}.${officialKey(rest.join('/'))}`;
}

/** `f` counts back from the node if it is negative. */
function inputsOf(
  node: TorchModule,
  earlier: readonly tf.SymbolicTensor[],
  image: tf.SymbolicTensor,
): tf.SymbolicTensor[] {
  return [node.get('f')].flat().map((source) => {
    const input = typeof source === 'number' && (earlier.length === 0 ? image : earlier.at(source));
    if (!input) throw node.error(`reads node ${source}, which does not come before it`);
    return input;
  });
}

export function readNetwork(torch: TorchModel, model: TorchModule): FileNetwork {
  const nodes = model.at('model').items;
  const head = nodes.pop();
  if (head?.kind !== 'Detect') throw new FileError('its last node is no Detect head');
  const channels = nodes[0]?.find('conv')?.side('in_channels') ?? 3;
  if (channels !== 3) throw new FileError(`it takes images of ${channels} channels, and only RGB can be read`);

  const image = tf.input({ name: IMAGE, shape: [PROBE_SIDE, PROBE_SIDE, 3] });
  const prefixes = new Map<string, string>();
  // A node that is repeated, and is no block with repeats of its own, is a Sequential.
  function wire(add: AddLayer, node: TorchModule, inputs: tf.SymbolicTensor[]): tf.SymbolicTensor[] {
    if (['Sequential', 'Identity'].includes(node.kind))
      return node.items.reduce((x, item) => wire(add, item, x), inputs);
    const { create, args } = readBlock(node);
    const name = node.prefix.replace(/^model\./, 'node').replaceAll('.', '_') + node.kind.toLowerCase();
    prefixes.set(name, node.prefix);
    return [add(create, { ...args, name }, inputs.length === 1 ? inputs[0] : inputs)];
  }

  let [headSpec, strides] = [{} as ModelSpec, [] as number[]];
  const plan = planOf((add) => {
    const outputs: tf.SymbolicTensor[] = [];
    for (const node of nodes) outputs.push(wire(add, node, inputsOf(node, outputs, image))[0]);
    const maps = inputsOf(head, outputs, image);
    strides = maps.map(({ shape }) => PROBE_SIDE / shape[1]!);
    const levels: Level[] = strides.map((stride) => LEVELS[Math.log2(stride) - 1]);
    if (!levels.every((level, index) => level && levels.indexOf(level) === index))
      throw head.error(`has the strides ${strides.join(', ')}, and needs different powers of 2`);
    const hasAnchors = head.children.has('m');
    headSpec = {
      ...(hasAnchors ? anchorHeadOf(head, torch, strides) : decoupledHeadOf(head, maps[0].shape[3]!)),
      levels: levels as ModelSpec['levels'],
    };
    heads[hasAnchors ? 'plainAnchor' : 'decoupled'].wire({
      levels: maps.map((map, index) => ({
        name: `${levels[index]}_head`,
        seed: 0,
        stride: strides[index],
        input: () => map,
      })),
      classCount: headSpec.classes as number,
      spec: { ...headSpec, oneToOne: headSpec.head === 'endToEnd' },
      add,
    });
  });
  const needed = new Set(plan.flatMap(({ name }) => (prefixes.has(name) ? [] : name)));
  for (const { name, inputs } of plan.toReversed()) if (needed.has(name)) for (const input of inputs) needed.add(input);
  const idle = [...prefixes].flatMap(([name, prefix]) => (needed.has(name) ? [] : prefix));
  const layers = plan
    .filter(({ name }) => needed.has(name))
    .map((planned) => ({
      ...planned,
      keyOf: (path: string): string =>
        prefixes.has(planned.name)
          ? prefixes.get(planned.name) + officialKey(path)
          : headKey(head, planned.layer, strides, path),
    }));
  return { layers, idle, headSpec };
}
