// Backbones, attention, necks and heads pass each other a pyramid of named levels, however many there are.
import type * as tf from '@tensorflow/tfjs';

export const LEVELS = ['p1', 'p2', 'p3', 'p4', 'p5', 'p6', 'p7'] as const;

/** Level n has a stride of 2ⁿ, so 'p3' is the map at stride 8. */
export type Level = (typeof LEVELS)[number];

export const levelNumber = (level: Level): number => LEVELS.indexOf(level) + 1;

export const strideOf = (level: Level): number => 2 ** levelNumber(level);

export interface FeatureMap {
  level: Level;
  stride: number;
  /** Read from the tensor, so that it holds for a part of the user's too. */
  channels: number;
  tensor: tf.SymbolicTensor;
}

/** From the finest level to the coarsest. */
export type Pyramid = readonly FeatureMap[];

export function pyramidOf(levels: readonly Level[], tensors: readonly tf.SymbolicTensor[]): Pyramid {
  return levels.map((level, index) => {
    const tensor = tensors[index];
    return { level, stride: strideOf(level), channels: tensor.shape[3]!, tensor };
  });
}

export const levelsOf = (pyramid: Pyramid): Level[] => pyramid.map(({ level }) => level);

export const tensorsOf = (pyramid: Pyramid): tf.SymbolicTensor[] => pyramid.map(({ tensor }) => tensor);

/** The same levels, each with a new tensor. */
export function mapPyramid(pyramid: Pyramid, wire: (map: FeatureMap, index: number) => tf.SymbolicTensor): Pyramid {
  return pyramidOf(levelsOf(pyramid), pyramid.map(wire));
}
