// YOLOv7's downsampling block (Wang et al., 2022), and the LTCB paper's L-TM and L-TM-Bi forms of it.
import type { Feature } from '../../graph/feature.js';
import * as ops from '../../graph/ops.js';
import type { Activation } from '../../graph/primitives/activations.js';
import { option } from '../../support/options.js';
import { Block, type BlockArgs } from '../block.js';
import { activationRule, convUnit } from '../conv/conv-bn-act.js';
import { ghostUnit } from '../conv/ghost-conv.js';
import { fuse } from '../fusion/weighted-fusion.js';
import type { Scope } from '../scope.js';
import { halve } from './halving-pool.js';

/** The options of `transition`, `lTm` and `lTmBi`. */
export interface TransitionArgs extends BlockArgs {
  /** The width of each of the two branches. */
  branchFilters: number;
  /** Makes the pooled branch's convolution a GhostConv. */
  ghost?: boolean;
  /** Joins the branches by weighted concatenation. */
  weighted?: boolean;
  /** Default 'silu'. */
  activation?: Activation;
}

/** The class behind {@link transition}. */
export class Transition extends Block<TransitionArgs> {
  static readonly className: string = 'DetectionTransition';
  protected override readonly inputCount = [1, 2] as const;

  constructor(args: TransitionArgs) {
    super(args, {
      branchFilters: option.integer(),
      ghost: option.boolean().default(false),
      weighted: option.boolean().default(false),
      activation: activationRule,
    });
  }

  protected forward(scope: Scope, [x, ...lateral]: Feature[]): Feature {
    const { branchFilters, ghost, weighted, activation } = this.options;
    const unit = { filters: branchFilters, activation };
    const pooled = (ghost ? ghostUnit : convUnit)(scope.at('pooled'), halve(x), unit);
    const reduced = convUnit(scope.at('reduce'), x, unit);
    const down = convUnit(scope.at('down'), reduced, { ...unit, kernelSize: 3, strides: 2 });
    const branches = [down, pooled, ...lateral];
    return weighted ? fuse(scope.at('fusion'), branches, { mode: 'concat' }) : ops.concat(branches);
  }
}

/** The class behind {@link lTm}. */
export class LTM extends Transition {
  static override readonly className: string = 'DetectionLTM';

  constructor(args: TransitionArgs) {
    super({ ...args, ghost: args?.ghost ?? true });
  }
}

/** The class behind {@link lTmBi}. */
export class LTMBi extends LTM {
  static override readonly className: string = 'DetectionLTMBi';

  constructor(args: TransitionArgs) {
    super({ ...args, weighted: args?.weighted ?? true });
  }
}

/** Halves height and width by pooling and by a strided convolution. A second, half-size input is joined to both. */
export const transition = (args: TransitionArgs): Transition => new Transition(args);

/** A transition with GhostConv on the pooled branch. */
export const lTm = (args: TransitionArgs): LTM => new LTM(args);

/** An L-TM whose branches are joined by weighted concatenation. */
export const lTmBi = (args: TransitionArgs): LTMBi => new LTMBi(args);
