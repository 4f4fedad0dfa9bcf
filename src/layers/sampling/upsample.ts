// Nearest-neighbour upsampling, as in the top-down pass of Feature Pyramid Networks (Lin et al., 2017).
import type { Feature } from '../../graph/feature.js';
import * as ops from '../../graph/ops.js';
import { Block, type BlockArgs } from '../block.js';
import type { Scope } from '../scope.js';

/** Doubles height and width. The stock layer's gradient is wrong on the cpu backend for all but a batch's first image. */
export class Upsample extends Block {
  static readonly className: string = 'DetectionUpsample';

  constructor(args: BlockArgs = {}) {
    super(args, {});
  }

  protected forward(_scope: Scope, [x]: Feature[]): Feature {
    return ops.resize(x, x.height && 2 * x.height, x.width && 2 * x.width);
  }
}

export const upsample = (args?: BlockArgs): Upsample => new Upsample(args);
