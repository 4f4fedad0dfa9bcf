// YOLOv7's spatial pyramid pooling with a cross-stage shortcut (Wang et al., 2022).
import type { Feature } from '../../graph/feature.js';
import * as ops from '../../graph/ops.js';
import type { Activation } from '../../graph/primitives/activations.js';
import { option } from '../../support/options.js';
import { Block, type BlockArgs } from '../block.js';
import { activationRule, convUnit } from '../conv/conv-bn-act.js';
import type { Scope } from '../scope.js';

/** The options of `sppcspc`. */
export interface SPPCSPCArgs extends BlockArgs {
  filters: number;
  /** Odd. Default [5, 9, 13]. */
  poolSizes?: readonly number[];
  /** Default 'silu'. */
  activation?: Activation;
}

/** The class behind {@link sppcspc}. */
export class SPPCSPC extends Block<SPPCSPCArgs> {
  static readonly className: string = 'DetectionSPPCSPC';

  constructor(args: SPPCSPCArgs) {
    super(args, {
      filters: option.integer(),
      poolSizes: option.list(option.odd()).default([5, 9, 13]),
      activation: activationRule,
    });
  }

  protected forward(scope: Scope, [x]: Feature[]): Feature {
    const entry = this.conv(scope.at('pre1x1'), this.conv(scope.at('pre3x3'), this.conv(scope.at('entry'), x), 3));
    const mixed = this.conv(scope.at('post3x3'), this.conv(scope.at('post1x1'), ops.concat(this.pyramid(entry))), 3);
    return this.conv(scope.at('out'), ops.concat([mixed, this.conv(scope.at('short'), x)]));
  }

  /** @internal */
  protected pyramid(x: Feature): Feature[] {
    return [x, ...this.options.poolSizes.map((size) => ops.maxPool(x, size))];
  }

  /** @internal */
  protected conv(scope: Scope, x: Feature, kernelSize = 1): Feature {
    return convUnit(scope, x, { filters: this.options.filters, activation: this.options.activation, kernelSize });
  }
}

/** YOLOv7-tiny's form: no 3×3 convolutions, and the widest pool first. */
export class TinySPP extends SPPCSPC {
  static override readonly className: string = 'DetectionTinySPP';

  protected override forward(scope: Scope, [x]: Feature[]): Feature {
    const pyramid = this.pyramid(this.conv(scope.at('entry'), x)).reverse();
    const mixed = this.conv(scope.at('post1x1'), ops.concat(pyramid));
    return this.conv(scope.at('out'), ops.concat([mixed, this.conv(scope.at('short'), x)]));
  }
}

/** Max-pools of several sizes, joined, beside a shortcut. Height and width are kept. */
export const sppcspc = (args: SPPCSPCArgs): SPPCSPC => new SPPCSPC(args);

export const tinySpp = (args: SPPCSPCArgs): TinySPP => new TinySPP(args);
