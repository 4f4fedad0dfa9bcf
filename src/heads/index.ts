import type * as tf from '@tensorflow/tfjs';
import { anchorHead } from './anchor/head.js';
import { lossOptions as anchorLossOptions } from './anchor/settings.js';
import type { Head, HeadLevel } from './head.js';

/** Every kind of head. */
export const heads: Record<string, Head> = { anchor: anchorHead };

/** For the type and the help of `train`'s `loss`. A run accepts only those of its own model's head. */
export const lossOptions = { ...anchorLossOptions };

/** The kind of head that a layer is a level of, if it is one. */
export const headOf = (layer: tf.layers.Layer | null): Head | undefined =>
  Object.values(heads).find(({ className }) => className === layer?.getClassName());

export const levelOf = (layer: tf.layers.Layer): HeadLevel => headOf(layer)!.level(layer);

export const isHead = (layer: tf.layers.Layer | null): boolean => headOf(layer) !== undefined;
