// What other folders ask about a built model's parts, so that none of them knows a family by a name.
import type * as tf from '@tensorflow/tfjs';
import { mapValues } from '../support/collections.js';
import { inDependencyOrder } from '../support/graph.js';
import { attentions, isAttention } from './attention.js';
import { backbones } from './backbones/index.js';
import { HEAD_TITLES, type Hyperparameters } from './families/family.js';
import { families, familyOf } from './families/index.js';
import { readMetadata } from './metadata.js';

/** The backbone's layers, less any attention. There are none in a model that lacks its family's layer names. */
export function backboneLayers(model: tf.LayersModel): tf.layers.Layer[] {
  const { firstAfterBackbone } = familyOf(readMetadata(model).spec);
  const reader = model.layers.find(({ name }) => name === firstAfterBackbone);
  return inDependencyOrder(reader ? [reader.input].flat() : [])
    .map(({ sourceLayer }) => sourceLayer)
    .filter((layer) => !isAttention(layer));
}

export const hyperparametersOf = (model: tf.LayersModel): Hyperparameters =>
  familyOf(readMetadata(model).spec).hyperparameters;

type Titles = Record<string, string | undefined>;

const titlesIn = (table: Record<string, { title?: string }>): Titles => mapValues(table, ({ title }) => title);

/** What sets a model apart from YOLOv7, in the words of a study's table. */
export function modulesOf(model: tf.LayersModel): string[] {
  const { spec } = readMetadata(model);
  if (!spec) return ['own model'];
  const {
    sizes,
    ghostTitles: { block, transition },
  } = familyOf(spec);
  // By option and value. A default has no title.
  const titles: Record<string, Titles> = {
    base: titlesIn(families),
    size: titlesIn(sizes ?? {}),
    levels: { [String(spec.levels)]: (spec.levels as string[] | undefined)?.join('-').toUpperCase() },
    backbone: { ...titlesIn(backbones), custom: 'own backbone' },
    ghostBackboneElan: { true: `backbone ${block}` },
    ghostBackboneTransition: { true: `backbone ${transition}` },
    ghostNeckElan: { true: `neck ${block}`, both: `neck ${block} (two GhostConvs)` },
    ghostNeckTransition: { true: `neck ${transition}` },
    attention: { ...titlesIn(attentions), custom: 'own attention' },
    fusion: { weighted: 'weighted concat', bifpn: 'BiFPN' },
    neck: { custom: 'own neck' },
    head: HEAD_TITLES,
  };
  return Object.entries(titles).flatMap(([key, byValue]) => byValue[String(spec[key])] ?? []);
}
