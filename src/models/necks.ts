// The ways to mix a pyramid's levels that families share.
import * as tf from '@tensorflow/tfjs';
import { wireBifpn } from '../layers/fusion/bifpn.js';
import { weightedFusion } from '../layers/fusion/weighted-fusion.js';
import type { Builder } from './builder.js';
import { type Level, levelNumber, levelsOf, type Pyramid, pyramidOf, tensorsOf } from './pyramid.js';

/** Concatenates maps, with learned weights if the spec's `fusion` asks for them. */
export function join(builder: Builder, name: string, inputs: tf.SymbolicTensor[]): tf.SymbolicTensor {
  return builder.spec.fusion === 'weighted'
    ? builder.add(weightedFusion, { name, mode: 'concat' }, inputs)
    : builder.add(tf.layers.concatenate, { name }, inputs);
}

/** One step of a pass, which gives a new map for `level`. */
export interface NeckStep {
  /** The prefix of its layers' names, such as 'up4' or 'down5'. */
  name: string;
  level: Level;
  /** The neighbouring level that the pass comes from. */
  previous: tf.SymbolicTensor;
  /** The latest map of `level` itself. */
  lateral: tf.SymbolicTensor;
}

/** A top-down pass and then a bottom-up one, from Path Aggregation Network (Liu et al., 2018). */
export function pathAggregation(
  pyramid: Pyramid,
  steps: Record<'up' | 'down', (step: NeckStep) => tf.SymbolicTensor>,
): Pyramid {
  const levels = levelsOf(pyramid);
  const maps = tensorsOf(pyramid);
  const mix = (pass: 'up' | 'down', index: number, from: number): void => {
    const level = levels[index];
    maps[index] = steps[pass]({ name: pass + levelNumber(level), level, previous: maps[from], lateral: maps[index] });
  };
  for (let index = maps.length - 2; index >= 0; index--) mix('up', index, index + 1);
  for (let index = 1; index < maps.length; index++) mix('down', index, index - 1);
  return pyramidOf(levels, maps);
}

/** As many BiFPNs as the spec's `bifpnRepeats`. */
export function stackedBifpn(builder: Builder, pyramid: Pyramid, filters: number): Pyramid {
  const { activation, bifpnRepeats, seed } = builder.spec;
  let maps = tensorsOf(pyramid);
  for (let repeat = 0; repeat < bifpnRepeats; repeat++)
    maps = wireBifpn(builder.add, maps, { filters, activation, seed });
  return pyramidOf(levelsOf(pyramid), maps);
}
