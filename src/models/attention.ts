// Attention on a backbone's outputs, on their way to the neck.
import * as tf from '@tensorflow/tfjs';
import { cbam } from '../layers/attention/cbam.js';
import { coordAttention } from '../layers/attention/coord-attention.js';
import { squeezeExcite } from '../layers/attention/squeeze-excite.js';
import type { Builder } from './builder.js';
import { mapPyramid, type Pyramid } from './pyramid.js';

/** The layers that a spec's `attention` can name. `title` is for the tables of studies. */
export const attentions = {
  cbam: { title: 'CBAM', create: cbam },
  coordinate: { title: 'CA', create: coordAttention },
  se: { title: 'SE', create: squeezeExcite },
};

/** A layer's class, or a function that makes a new layer for one level and passes `name` and `seed` on to it. */
export type AttentionFactory =
  | ((args: { name: string; seed: number }) => tf.layers.Layer)
  | (new (args: { name: string; seed: number }) => tf.layers.Layer);

const SUFFIX = '_attention';

export const isAttention = ({ name }: tf.layers.Layer): boolean => name.endsWith(SUFFIX);

const isLayerClass = (factory: AttentionFactory): factory is Extract<AttentionFactory, new (args: never) => unknown> =>
  factory.prototype instanceof tf.layers.Layer;

export function wireAttention(builder: Builder, pyramid: Pyramid): Pyramid {
  const { attention, attentionLevels, attentionReduction: reduction } = builder.spec;
  if (attention === 'none') return pyramid;
  const create = (args: { name: string; seed: number }): tf.layers.Layer => {
    if (typeof attention === 'string') return attentions[attention].create({ ...args, reduction });
    return isLayerClass(attention) ? new attention(args) : attention(args);
  };
  return mapPyramid(pyramid, ({ level, tensor }) =>
    attentionLevels.some((chosen) => chosen === level)
      ? builder.add(create, builder.seeded(level + SUFFIX), tensor)
      : tensor,
  );
}
