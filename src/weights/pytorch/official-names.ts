// The official checkpoints number their nodes in order. One layer of ours spans several.
import type * as tf from '@tensorflow/tfjs';
import { isHead } from '../../heads/index.js';
import { isAttention } from '../../models/attention.js';
import { manifestOf, type WeightEntry } from '../../models/manifest.js';
import { range, sum } from '../../support/numbers.js';
import { officialKey } from './keys.js';

type Layer = tf.layers.Layer;

const SPPCSPC: Record<string, string> = {
  entry: 'cv1',
  short: 'cv2',
  pre3x3: 'cv3',
  pre1x1: 'cv4',
  post1x1: 'cv5',
  post3x3: 'cv6',
  out: 'cv7',
};

const translate = (parts: string[]): string => officialKey(parts.join('/'));

/** The nodes that a layer spans, by our names for its parts. Null stands for a whole layer, a pool or a concat. */
function nodesOf(layer: Layer): (string | null)[] {
  switch (layer.getClassName()) {
    case 'DetectionELAN':
      return [
        'short',
        'entry',
        ...range(Number(layer.getConfig().depth)).map((index) => `stack${index + 1}`),
        null,
        'out',
      ];
    case 'DetectionTransition':
      return [null, 'pooled', 'reduce', 'down', 'fusion'];
    case 'DetectionTinySPP':
      return ['short', 'entry', null, null, null, null, 'post1x1', null, 'out'];
    default:
      return isAttention(layer) || isHead(layer) ? [] : [null];
  }
}

function nameOf(layer: Layer, path: string[], node: number): string {
  const [part, ...rest] = path;
  if (isAttention(layer)) return `attention.${translate(path)}`;
  if (nodesOf(layer).includes(part)) return `model.${node + nodesOf(layer).indexOf(part)}.${translate(rest)}`;
  const level = Number(layer.name[1]) - 3;
  switch (layer.getClassName()) {
    case 'DetectionSPPCSPC':
      return `model.${node}.${SPPCSPC[part]}.${translate(rest)}`;
    case 'DetectionRepConv':
      return `model.${node}.rbr_${part === 'branch3x3' ? 'dense' : '1x1'}.${Number(rest[0] === 'bn')}.${officialKey(rest[1])}`;
    case 'DetectionHead':
      if (part === 'conv') return `model.${node}.m.${level}.${translate(rest)}`;
      return `model.${node}.${part === 'implicit_add' ? 'ia' : 'im'}.${level}.implicit`;
    default:
      return `model.${node}.${translate(path)}`;
  }
}

/** The official name of each weight of a model that `createModel` has just built. */
export function officialNames(model: tf.LayersModel): Map<WeightEntry, string> {
  // Ids follow the order of creation, which is the official order but for the heads.
  const layers = model.layers.slice(1).sort((a, b) => Number(isHead(a)) - Number(isHead(b)) || a.id - b.id);
  const spans = layers.map((layer) => nodesOf(layer).length);
  return new Map(
    layers.flatMap((layer, index) =>
      manifestOf(layer).weights.map(
        (entry) => [entry, nameOf(layer, entry.path.split('/'), sum(spans.slice(0, index)))] as const,
      ),
    ),
  );
}
