// Which YOLOv7 a state dict is of.
import type { Activation } from '../../graph/primitives/activations.js';
import { BOX_FIELDS } from '../../heads/anchor/detection-head.js';
import { scaledFilters } from '../../models/builder.js';
import { createModel } from '../../models/create-model.js';
import { layouts } from '../../models/families/yolov7.js';
import type { ModelSpec, Variant } from '../../models/spec.js';
import { FileError } from '../../support/errors.js';
import { range, smallest, sum } from '../../support/numbers.js';
import type { StateDict, TorchModel } from './checkpoint.js';
import { ACTIVATION_CLASSES, type TorchModule } from './module.js';
import { officialNames } from './official-names.js';

type Base = keyof typeof layouts;

const BASE_BY_HEAD_NODE: Record<string, Base | undefined> = { 105: 'yolov7', 77: 'tiny', 121: 'x' };
const LEVEL_COUNT = 3;

/** Networks with equal keys and shapes differ in their activations and shortcuts. */
const needsModules = (model: string): FileError =>
  new FileError(
    `it is a bare state dict of ${model}, which does not say what the network computes: use the whole checkpoint`,
  );

function findHead(tensors: StateDict): { head: string; base: Base } {
  const keys = [...tensors.keys()];
  const has = (pattern: RegExp): boolean => keys.some((key) => pattern.test(key));
  if (keys.length === 0) throw new FileError('it holds no model');
  if (has(/\.dfl\.|^model\.\d+\.cv3\.0\.2\./)) throw needsModules('a YOLOv8 model, or a later one');
  const node = keys.map((key) => /^model\.(\d+)\.m\.0\.weight$/.exec(key)?.[1]).find(Boolean);
  const base = BASE_BY_HEAD_NODE[node!];
  if (base && !tensors.has(`model.${node}.m.${LEVEL_COUNT}.weight`)) return { head: `model.${node}`, base };
  if (has(/^model\.\d+\.m\.0\.cv1\./)) throw needsModules('a YOLOv5 model');
  throw new FileError(
    `it is not YOLOv7, YOLOv7-tiny or YOLOv7-x${node ? `: its head is node ${node}, as in another size or a changed network` : ''}`,
  );
}

/** The official prefix of a convolution unit, by our name for it. It is the same in every variant of a base. */
function unitPrefixes(base: Base): (unit: string) => string | undefined {
  const skeleton = createModel({ base, classes: 1, width: 1e-3 });
  const names = new Map([...officialNames(skeleton)].map(([{ weight }, name]) => [weight.originalName, name]));
  skeleton.dispose();
  return (unit) => names.get(`${unit}/conv/kernel`)?.replace(/conv\.weight$/, '');
}

/** The roundest width that gives each full number of filters the number that was found. */
function widthGiving(pairs: number[][]): number {
  const widest = smallest(pairs.map(([full, found]) => found / full));
  const candidates = range(6).map((digits) => Math.floor(widest * 10 ** digits + 1e-9) / 10 ** digits);
  const width = candidates.find(
    (candidate) => candidate > 0 && pairs.every(([full, found]) => scaledFilters(full, candidate) === found),
  );
  if (!width) throw new FileError("its layers' widths fit no width of YOLOv7");
  return width;
}

function inferBody(tensors: StateDict, base: Base): Variant {
  const prefixOf = unitPrefixes(base);
  const isGhost = (unit: string): boolean => tensors.has(`${prefixOf(unit)}cv1.conv.weight`);
  const filtersOf = (unit: string): number =>
    sum(
      (isGhost(unit) ? ['cv1.', 'cv2.'] : ['']).map(
        (part) => tensors.get(`${prefixOf(unit)}${part}conv.weight`)?.shape[0] ?? 0,
      ),
    );

  // Every other width divides one of these two.
  const { backbone, neck } = layouts[base];
  const [widest, widestInNeck] = [filtersOf('p5_elan/out'), filtersOf('down5_elan/entry')];
  // The last 3×3 convolution alone has more values, so a file that lacks them cannot make us build a large model.
  if (widest ** 2 > sum([...tensors.values()].map(({ values }) => values.length)))
    throw new FileError('most of its weights are missing');

  const attentionKeys = {
    cbam: 'attention.channel.fc1.weight',
    coordinate: 'attention.reduce.weight',
    se: 'attention.fc1.weight',
  } as const;
  const attention = (['cbam', 'coordinate', 'se'] as const).find((kind) => tensors.has(attentionKeys[kind]));
  return {
    width: widthGiving([
      [backbone.widths.p5![2], widest],
      [neck.widths.p5![0], widestInNeck],
    ]),
    ghostBackboneElan: isGhost('p5_elan/out'),
    ghostBackboneTransition: isGhost('p5_transition/pooled'),
    ghostNeckElan: isGhost('down5_elan/short') ? 'both' : isGhost('down5_elan/out'),
    ghostNeckTransition: isGhost('down5_transition/pooled') || isGhost('down5_transition'),
    fusion: [...tensors.keys()].some((key) => key.endsWith('.w')) ? 'weighted' : 'concat',
    ...(attention && {
      attention,
      attentionReduction: Math.floor(widest / tensors.get(attentionKeys[attention])!.shape[0]),
    }),
  };
}

/** Weights do not show the activation, and tiny is also published with SiLU. */
function activationOf(modules: readonly TorchModule[]): Activation | undefined {
  const kinds = [...new Set(modules.flatMap(({ prefix, kind }) => (/^model\.\d+\.act\.$/.test(prefix) ? kind : [])))];
  if (kinds.length > 1 || !kinds.every((name) => ACTIVATION_CLASSES.has(name)))
    throw new FileError(
      `it uses the activation ${kinds.join(' and ')}, and needs just one of ${[...ACTIVATION_CLASSES.keys()].join(', ')}`,
    );
  return ACTIVATION_CLASSES.get(kinds[0]);
}

export function inferSpec({ tensors, classes, modules = [] }: TorchModel): ModelSpec {
  const activation = activationOf(modules);
  const { head, base } = findHead(tensors);
  // In pixels. The official detector decodes with these, not with `anchors`.
  const grid = tensors.get(`${head}.anchor_grid`)?.values ?? [];
  const perLevel = grid.length / (2 * LEVEL_COUNT);
  const classCount = tensors.get(`${head}.m.0.weight`)!.shape[0] / perLevel - BOX_FIELDS;
  if (!Number.isInteger(perLevel) || !Number.isInteger(classCount) || classCount < 1)
    throw new FileError('its anchors are missing or do not fit its head');
  if (classes && classes.length !== classCount)
    throw new FileError(`it names ${classes.length} classes, but its head has ${classCount}`);

  const anchors = range(LEVEL_COUNT).map((level) =>
    range(perLevel).map((anchor) => [0, 1].map((side) => grid[2 * (level * perLevel + anchor) + side])),
  );
  return { base, ...inferBody(tensors, base), activation, anchors, classes: classes ?? classCount };
}
