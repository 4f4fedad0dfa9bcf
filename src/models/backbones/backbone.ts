import type * as tf from '@tensorflow/tfjs';
import { OptionError } from '../../support/errors.js';
import type { Builder } from '../builder.js';
import { type Level, levelNumber, LEVELS, type Pyramid, pyramidOf } from '../pyramid.js';

/** Takes the output of the stage before it, or the image, and gives the map of its own level. */
export type Stage = (builder: Builder, x: tf.SymbolicTensor) => tf.SymbolicTensor;

export interface Backbone {
  /** What the tables of studies call it. A family's own backbone needs none. */
  title?: string;
  /** A stage for each level that the backbone can give. */
  stages: Partial<Record<Level, Stage>>;
}

/** Wires the stages up to the coarsest of `levels`, and gives those levels with their strides and widths. */
export function wireStages(
  builder: Builder,
  { stages }: Backbone,
  image: tf.SymbolicTensor,
  levels: readonly Level[],
): Pyramid {
  const missing = levels.find((level) => !stages[level]);
  if (missing) {
    throw new OptionError(
      `createModel: the backbone has no level ${missing}. Its levels are: ${Object.keys(stages).join(', ')}.`,
    );
  }
  const outputs: tf.SymbolicTensor[] = [];
  let x = image;
  for (const level of LEVELS.slice(0, levelNumber(levels.at(-1)!))) {
    x = stages[level]?.(builder, x) ?? x;
    if (levels.includes(level)) outputs.push(x);
  }
  return pyramidOf(levels, outputs);
}
