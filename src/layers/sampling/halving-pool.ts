// The max-pool between the stages of YOLOv7-tiny (Wang et al., 2022).
import { type Feature, showShape } from '../../graph/feature.js';
import * as ops from '../../graph/ops.js';
import { OptionError } from '../../support/errors.js';
import { Block, type BlockArgs } from '../block.js';
import type { Scope } from '../scope.js';

/** A 2×2 max-pool that refuses odd sides, which would otherwise fail much later as a mismatch in the neck. */
export function halve(x: Feature): Feature {
  if ([x.height, x.width].some((side) => side !== null && side % 2 !== 0)) {
    throw new OptionError(
      `height and width must be even, but the input is ${showShape(x.shape)} ` +
        `(a detector needs images whose sides are multiples of 32)`,
    );
  }
  return ops.maxPool(x, 2, 2);
}

export class HalvingPool extends Block {
  static readonly className: string = 'DetectionHalvingPool';

  constructor(args: BlockArgs = {}) {
    super(args, {});
  }

  protected forward(_scope: Scope, [x]: Feature[]): Feature {
    return halve(x);
  }
}

export const halvingPool = (args?: BlockArgs): HalvingPool => new HalvingPool(args);
