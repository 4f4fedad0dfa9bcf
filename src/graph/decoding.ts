// How one output of a detector becomes boxes and scores. A head states it once, as graph, and each target lowers it.
import type { Feature } from './feature.js';
import { inputFeature } from './primitives/sources.js';

/** For each prediction that a cell makes, the numbers that its box is relative to. `[[]]` is one that needs none. */
export type Priors = readonly (readonly number[])[];

/** What one prediction's box follows from. */
export interface BoxInputs {
  logits: Feature;
  /** The column and the row. */
  cell: Feature;
  stride: Feature;
  prior: Feature;
}

/**
 * A cell's channels hold its predictions one after another, each with its box logits and then its score logits. `box`
 * and `scores` may only work along the channels, so that a target can run them on one prediction or on a whole map.
 */
export interface Decoding {
  /** Image pixels per cell. */
  readonly stride: number;
  /** Their values may change between runs, so targets take them as inputs. */
  readonly priors: Priors;
  readonly classCount: number;
  readonly boxChannels: number;
  /** The last `classCount` of them are the classes' own. */
  readonly scoreChannels: number;
  /** No score exceeds the sigmoid of the largest of this many first score logits, so most predictions end there. */
  readonly boundingChannels: number;
  /** Centre x, centre y, width and height, in pixels. */
  box(inputs: BoxInputs): Feature;
  /** One for each class, from 0 to 1. */
  scores(logits: Feature): Feature;
}

/** How many logits one prediction has. */
export const logitCount = ({ boxChannels, scoreChannels }: Decoding): number => boxChannels + scoreChannels;

/** An input that holds a few values of one prediction. */
export const rowInput = (channels: number): Feature => inputFeature([1, 1, 1, channels]);

export const boxInputs = ({ boxChannels, priors }: Decoding): BoxInputs => ({
  logits: rowInput(boxChannels),
  cell: rowInput(2),
  stride: rowInput(1),
  prior: rowInput(priors[0].length),
});
