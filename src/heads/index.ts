import type * as tf from '@tensorflow/tfjs';
import type { SettingsOf } from '../support/options.js';
import { anchor, plainAnchor } from './anchor/head.js';
import { lossOptions as anchorLossOptions } from './anchor/settings.js';
import { decoupled } from './decoupled/head.js';
import { lossOptions as decoupledLossOptions } from './decoupled/settings.js';
import type { Head, HeadLevel } from './head.js';

/** Every kind of head. */
export const heads: Record<HeadName, Head> = { anchor, plainAnchor, decoupled };

/** The settings of each kind's loss. */
export interface LossSettingsByHead {
  anchor: SettingsOf<typeof anchorLossOptions>;
  plainAnchor: SettingsOf<typeof anchorLossOptions>;
  decoupled: SettingsOf<typeof decoupledLossOptions>;
}

export type HeadName = keyof LossSettingsByHead;

/** For the type and the help of `train`'s `loss`. A run accepts only those of its own model's head. */
export const lossOptions = { ...decoupledLossOptions, ...anchorLossOptions };

export const nameOf = (head: Head): HeadName =>
  (Object.keys(heads) as HeadName[]).find((name) => heads[name] === head)!;

/** The kind of head that a layer is a level of, if it is one. */
export const headOf = (layer: tf.layers.Layer | null): Head | undefined =>
  Object.values(heads).find(({ className }) => className === layer?.getClassName());

export const levelOf = (layer: tf.layers.Layer): HeadLevel => headOf(layer)!.level(layer);

export const isHead = (layer: tf.layers.Layer | null): boolean => headOf(layer) !== undefined;
