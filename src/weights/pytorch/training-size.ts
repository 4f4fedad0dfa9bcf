// YOLOv7's checkpoints have no entry for the size that they were trained at, but most carry traces of it.
import type { ModelMetadata } from '../../models/metadata.js';
import { largest } from '../../support/numbers.js';
import type { TorchArchive } from './archive.js';
import { attribute, entriesOf } from './pickle.js';

const [FINEST_STRIDE, COARSEST_STRIDE] = [8, 32];
const COCO_SIZE = 640;

const isSize = (size: unknown): size is number => typeof size === 'number' && size > 0 && size % COARSEST_STRIDE === 0;

/** Forks and later versions store their command line. Where it has two sizes, the second is for validation. */
function fromArguments(root: unknown): unknown[] {
  return ['opt', 'train_args'].flatMap((key) => {
    const options = entriesOf(root).get(key);
    return ['imgsz', 'img_size'].map((name) => [entriesOf(options).get(name) ?? attribute(options, name)].flat()[0]);
  });
}

/**
 * The head keeps the grid of the last batch that it saw. Validation pads the long side by one coarsest cell.
 * Other use leaves another grid, so the size counts only if it also explains the objectness gain, which training
 * scales from a round number by the square of the size.
 */
function fromLastGrid(archive: TorchArchive, model: unknown, modules: unknown[]): number | undefined {
  const grids = modules.map((module) => attribute(module, 'grid')).find(Array.isArray);
  const sides = archive.tensor(grids?.[0])?.shape.slice(2, 4) ?? [];
  const size = FINEST_STRIDE * largest(sides) - COARSEST_STRIDE;
  const gain = Number(entriesOf(attribute(model, 'hyp')).get('obj')) * (COCO_SIZE / size) ** 2;
  return gain > 0 && Math.abs(Number(gain.toPrecision(5)) / gain - 1) < 1e-9 ? size : undefined;
}

/** Until it is stripped, a checkpoint has a line for each epoch, whose eighth column is the last batch's width. */
function fromResults(root: unknown): number | undefined {
  const results = entriesOf(root).get('training_results');
  const lines = typeof results === 'string' ? results.trim().split('\n') : [];
  const widths = new Set(lines.map((line) => Number(line.trim().split(/\s+/)[7])));
  return widths.size === 1 ? [...widths][0] : undefined;
}

export function trainingSize(archive: TorchArchive, model: unknown, modules: unknown[]): number | undefined {
  return [...fromArguments(archive.root), fromLastGrid(archive, model, modules), fromResults(archive.root)].find(
    isSize,
  );
}

/** For a file without a size. Only the official releases have a known one: they are unchanged, and know COCO's classes. */
export function assumedSize({ classes, width, neck }: Record<string, unknown>): ModelMetadata['imageSize'] {
  const isCoco =
    Array.isArray(classes) && classes.length === 80 && classes[0] === 'person' && classes[79] === 'toothbrush';
  return isCoco && width === 1 && neck !== 'custom' ? COCO_SIZE : 'unknown';
}
