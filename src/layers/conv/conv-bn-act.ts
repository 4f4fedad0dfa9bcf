// YOLOv7's basic unit (Wang et al., 2022): convolution, batch norm, activation.
import type { Feature } from '../../graph/feature.js';
import { type Activation, ACTIVATIONS } from '../../graph/primitives/activations.js';
import { option, type Rule } from '../../support/options.js';
import { Block, type BlockArgs } from '../block.js';
import { kernelSideRule, type Scope } from '../scope.js';

export interface ConvUnit {
  filters: number;
  /** Odd. Default 1. */
  kernelSize?: number;
  /** Default 1. */
  strides?: number;
  /** Default 'silu'. */
  activation?: Activation;
}

/** The options of `convBnAct`. */
export interface ConvBnActArgs extends BlockArgs, ConvUnit {
  /** Default false, since the batch norm has an offset of its own. */
  useBias?: boolean;
  /** The zeros on every side. With it, `kernelSize` may be even. Default: half the kernel, rounded down. */
  padding?: number;
}

export const activationRule: Rule<Activation> = option.oneOf(ACTIVATIONS).default('silu');

export const convUnitRules = {
  filters: option.integer(),
  kernelSize: option.odd().default(1),
  strides: option.integer().default(1),
  activation: activationRule,
};

export function convUnit(scope: Scope, x: Feature, unit: ConvUnit & { useBias?: boolean; padding?: number }): Feature {
  const { filters, kernelSize, strides, padding, activation = 'silu', useBias: bias } = unit;
  return scope
    .at('conv')
    .conv(x, { filters, kernelSize, strides, padding, activation, bias, batchNorm: scope.at('bn') });
}

/** The class behind {@link convBnAct}. */
export class ConvBnAct extends Block<ConvBnActArgs> {
  static readonly className: string = 'DetectionConvBnAct';

  constructor(args: ConvBnActArgs) {
    super(args, {
      ...convUnitRules,
      kernelSize: kernelSideRule(args).default(1),
      padding: option.integer(0).optional() as Rule<number>,
      useBias: option.boolean().default(false),
    });
  }

  protected forward(scope: Scope, [x]: Feature[]): Feature {
    return convUnit(scope, x, this.options);
  }
}

/** Convolution, batch norm and activation, with PyTorch's padding. */
export const convBnAct = (args: ConvBnActArgs): ConvBnAct => new ConvBnAct(args);
