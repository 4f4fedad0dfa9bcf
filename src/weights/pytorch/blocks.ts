// The layer of ours for each block of YOLOv5 and its successors. Its options come from the pickled modules, since the
// description beside them does not show all that they compute, and may be out of date.
import * as tf from '@tensorflow/tfjs';
import type { Activation } from '../../graph/primitives/activations.js';
import { c2f, c3k2 } from '../../layers/aggregation/c2f.js';
import { c3 } from '../../layers/aggregation/c3.js';
import { sppf } from '../../layers/aggregation/sppf.js';
import { c2psa } from '../../layers/attention/c2psa.js';
import { bottleneck, ghostBottleneck } from '../../layers/conv/bottleneck.js';
import { convBnAct } from '../../layers/conv/conv-bn-act.js';
import { ghostConv } from '../../layers/conv/ghost-conv.js';
import { upsample } from '../../layers/sampling/upsample.js';
import { FileError } from '../../support/errors.js';
import type { LayerArgs, PlannedLayer } from '../layer-plan.js';
import { ACTIVATION_CLASSES, type TorchModule } from './module.js';

type Choice = Pick<PlannedLayer, 'create' | 'args'>;

const layer = <Args>(create: (args: Args) => tf.layers.Layer, args: NoInfer<Args>): Choice => ({
  create: create as Choice['create'],
  args: args as LayerArgs,
});

/** Of a Conv or a GhostConv. */
export const filtersOf = (unit: TorchModule): number =>
  unit.kind === 'GhostConv' ? 2 * filtersOf(unit.at('cv1')) : unit.at('conv').side('out_channels');

export const activationOf = (unit: TorchModule): Activation => ACTIVATION_CLASSES.get(unit.at('act').kind) ?? 'linear';

const kernelSizeOf = (unit: TorchModule): number => unit.at('conv').side('kernel_size');

const convUnitOf = (
  unit: TorchModule,
): Record<'filters' | 'kernelSize' | 'strides', number> & { activation: Activation } => ({
  filters: filtersOf(unit),
  kernelSize: kernelSizeOf(unit),
  strides: unit.at('conv').side('stride'),
  activation: activationOf(unit),
});

const within = (block: TorchModule, kind: string): TorchModule[] => [
  ...(block.kind === kind ? [block] : []),
  ...block.items.flatMap((child) => within(child, kind)),
];

function expectValue(module: TorchModule, name: string, expected: unknown): void {
  const found = module.get(name);
  if ([found].flat().some((value) => value !== expected))
    throw module.error(`has ${name} = ${found}, and only ${expected} can be read there`);
}

/** A block has one setting for all its units. */
function commonValue<Value>(block: TorchModule, kind: string, name: string): Value {
  const units = within(block, kind);
  for (const unit of units) expectValue(unit, name, units[0].get(name));
  return units[0]?.get(name) as Value;
}

function headsOf(block: TorchModule): number {
  for (const unit of within(block, 'PSABlock')) expectValue(unit, 'add', true);
  return commonValue(block, 'Attention', 'num_heads');
}

function bottlenecksOf(block: TorchModule): { unitFilters: number; kernelSizes: number[]; shortcut: boolean } {
  const [first] = within(block, 'Bottleneck');
  if (!first) throw block.error('has no Bottleneck');
  return {
    unitFilters: filtersOf(first.at('cv1')),
    kernelSizes: ['cv1', 'cv2'].map((part) => kernelSizeOf(first.at(part))),
    shortcut: commonValue(block, 'Bottleneck', 'add'),
  };
}

const chainOf = (block: TorchModule, last: string): { filters: number; repeats: number; activation: Activation } => ({
  filters: filtersOf(block.at(last)),
  repeats: block.at('m').items.length,
  activation: activationOf(block.at('cv1')),
});

function readC3(block: TorchModule): Choice {
  const [ghost] = within(block, 'GhostBottleneck');
  const units = ghost ? ({ unit: 'ghost', unitFilters: filtersOf(ghost.at('conv.0')) } as const) : bottlenecksOf(block);
  return layer(c3, {
    ...chainOf(block, 'cv3'),
    hiddenFilters: filtersOf(block.at('cv1')),
    unit: 'bottleneck',
    ...units,
  });
}

const c2fArgsOf = (block: TorchModule): Parameters<typeof c2f>[0] => ({
  ...chainOf(block, 'cv2'),
  hiddenFilters: filtersOf(block.at('cv1')) / 2,
  ...bottlenecksOf(block),
});

function readC3k2(block: TorchModule): Choice {
  const [deep, heads] = [block.find('m.0.m'), headsOf(block)];
  const unit = deep ? 'c3k' : heads ? 'attention' : 'bottleneck';
  return layer(c3k2, { ...c2fArgsOf(block), unit, unitRepeats: deep?.items.length, heads });
}

const READERS = new Map<string, (block: TorchModule) => Choice>(
  Object.entries({
    Conv: (unit) => layer(convBnAct, { ...convUnitOf(unit), padding: unit.at('conv').side('padding') }),
    GhostConv: (unit) =>
      layer(ghostConv, {
        ...convUnitOf(unit.at('cv1')),
        filters: filtersOf(unit),
        cheapKernelSize: kernelSizeOf(unit.at('cv2')),
      }),
    Bottleneck(unit) {
      const { unitFilters: hiddenFilters, ...form } = bottlenecksOf(unit);
      const { filters, activation } = convUnitOf(unit.at('cv2'));
      return layer(bottleneck, { filters, hiddenFilters, activation, ...form });
    },
    GhostBottleneck(unit) {
      const strided = unit.find('conv.1.conv');
      return layer(ghostBottleneck, {
        filters: filtersOf(unit.at('conv.2')),
        hiddenFilters: filtersOf(unit.at('conv.0')),
        activation: activationOf(unit.at('conv.0.cv1')),
        kernelSize: strided?.side('kernel_size'),
        strides: strided?.side('stride'),
      });
    },
    C3: readC3,
    C3k: readC3,
    C3Ghost: readC3,
    C2f: (block) => layer(c2f, c2fArgsOf(block)),
    C3k2: readC3k2,
    C2PSA: (block) =>
      layer(c2psa, {
        repeats: block.at('m').items.length,
        heads: headsOf(block),
        activation: activationOf(block.at('cv1')),
      }),
    SPPF: (block) =>
      layer(sppf, {
        filters: filtersOf(block.at('cv2')),
        hiddenFilters: filtersOf(block.at('cv1')),
        poolSize: block.at('m').side('kernel_size'),
        pools: Number(block.get('n') ?? 3),
        shortcut: Boolean(block.get('add')),
        activation: activationOf(block.at('cv2')),
        entryActivation: activationOf(block.at('cv1')),
      }),
    Upsample(node) {
      expectValue(node, 'scale_factor', 2);
      expectValue(node, 'mode', 'nearest');
      return layer(upsample, {});
    },
    Concat(node) {
      expectValue(node, 'd', 1);
      return layer(tf.layers.concatenate, {});
    },
  } satisfies Record<string, (block: TorchModule) => Choice>),
);

export function readBlock(block: TorchModule): Choice {
  const read = READERS.get(block.kind);
  if (!read) throw block.error('can only be read as a part of a block');
  return read(block);
}

const TASKS: [RegExp, string][] = [
  [/^Segment/, 'a segmentation'],
  [/^Pose/, 'a pose'],
  [/^OBB/, 'an oriented-box'],
  [/^Classif/, 'a classification'],
];

const KNOWN = new Set([
  ...READERS.keys(),
  ...ACTIVATION_CLASSES.keys(),
  ...['Model', 'DetectionModel', 'Detect', 'DFL', 'DWConv', 'PSABlock', 'Attention'],
  ...['Conv2d', 'BatchNorm2d', 'SyncBatchNorm', 'Identity', 'MaxPool2d', 'Sequential', 'ModuleList'],
]);

/** A class of the same name from anywhere else may compute anything. */
const OFFICIAL_HOME =
  /^(torch\.nn\.|ultralytics\.nn\.(tasks|modules(\.(conv|block|head))?)\.\w+$|(yolov5\.)?models\.(yolo|common)\.)/;

/** The keys alone would not do: a model for another task has all those of a detector. */
export function checkClasses(modules: readonly TorchModule[]): void {
  for (const { kind } of modules) {
    const [, task] = TASKS.find(([pattern]) => pattern.test(kind)) ?? [];
    if (task) throw new FileError(`it is ${task} model (${kind}), and only detectors can be read`);
  }
  const unknown = modules.filter(({ kind, object }) => !KNOWN.has(kind) || !OFFICIAL_HOME.test(object.type));
  const names = new Set(unknown.map(({ kind, object }) => (KNOWN.has(kind) ? object.type : kind)));
  if (names.size > 0)
    throw new FileError(
      `it has ${[...names].join(', ')}, which YOLOv5 from 6.0 on, YOLOv8, YOLO11 and YOLO26 have not; ` +
        `the first is at ${unknown[0].prefix.slice(0, -1) || 'the top'}`,
    );
}
