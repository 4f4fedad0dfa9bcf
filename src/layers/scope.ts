import type { Feature } from '../graph/feature.js';
import { activated, type Activation, ACTIVATIONS } from '../graph/primitives/activations.js';
import { batchNorm } from '../graph/primitives/batch-norm.js';
import { conv, convOutChannels } from '../graph/primitives/conv.js';
import { reshaped } from '../graph/primitives/layout.js';
import { centredPadding } from '../graph/windows.js';
import { OptionError } from '../support/errors.js';
import { option, readOptions, Rule, type SettingsOf } from '../support/options.js';

/** Gives the starting value of a weight's element. */
export type Initializer = (
  random: { uniform(min: number, max: number): number; normal(mean: number, deviation: number): number },
  index: number,
) => number;

/** What a weight is for. A batch norm has a scale, an offset, a mean and a variance. */
export type DeclaredRole = 'kernel' | 'depthwiseKernel' | 'bias' | 'scale' | 'offset' | 'mean' | 'variance' | 'vector';

export interface WeightDeclaration {
  path: string;
  shape: number[];
  initializer: Initializer;
  role: DeclaredRole;
}

/** The settings of a scope's convolutions. By default they have stride 1, and no bias, batch norm or activation. */
export interface ConvSettings {
  /** Odd, unless `padding` is given. Default 1. */
  kernelSize?: number | readonly [height: number, width: number];
  strides?: number;
  /** The zeros on every side. Default: half the kernel, rounded down. */
  padding?: number;
  /** `true` adds a bias that starts at random. A number is its starting value. A function's result is added to the random one. */
  bias?: boolean | number | ((channel: number) => number);
  /** Adds a batch norm, whose weights live in the given scope. */
  batchNorm?: Scope;
  activation?: Activation;
}

/** An even kernel has no centre, so its padding has to be stated. */
export const kernelSideRule = (settings?: { padding?: number }): Rule<number> =>
  settings?.padding == null ? option.odd() : option.integer();

const convRules = {
  strides: option.integer().default(1),
  padding: option.integer(0).optional(),
  bias: option
    .boolean()
    .or(new Rule<number>('a number', Number.isFinite))
    .or(option.function<(channel: number) => number>())
    .default(false),
  batchNorm: new Rule<Scope>('a scope', (value) => typeof Object(value).batchNorm === 'function').optional(),
  activation: option.oneOf(ACTIVATIONS).default('linear'),
};
const denseRules = { ...convRules, filters: option.integer() };
const depthwiseRules = { ...convRules, multiplier: option.integer().default(1) };

type CheckedSettings = SettingsOf<typeof convRules> & { kernelSize: number | readonly number[] };

function checked(call: string, settings: ConvSettings, rules: typeof convRules): CheckedSettings {
  const side = kernelSideRule(settings);
  return readOptions<CheckedSettings>(call, settings, {
    kernelSize: side.or(option.list(side, 2)).default(1),
    ...rules,
  });
}

export const NORM_EPSILON = 1e-3;
/** The share of a batch's statistics in the moving ones. */
export const NORM_MOMENTUM = 0.03;
/** The variance with which a batch norm divides by 1. One that is folded into its convolution has it. */
export const FOLDED_VARIANCE = 1 - NORM_EPSILON;

/** A place in a layer's tree of weights, and the primitives that own weights. One path is one weight. */
export class Scope {
  /** @internal */
  constructor(
    private readonly declare: (weight: WeightDeclaration) => Feature,
    private readonly prefix = '',
  ) {}

  /** A child scope, whose weights' names start with `name/`. */
  at(name: string): Scope {
    return new Scope(this.declare, `${this.prefix}${name}/`);
  }

  /** A learned vector, as a feature of shape [1, 1, 1, length]. */
  vector(name: string, length: number, initializer: Initializer): Feature {
    return reshaped(this.weight(name, [length], initializer, 'vector'), [1, 1, 1, length]);
  }

  /** A convolution, by default padded by half its kernel on every side, as in PyTorch. */
  conv(x: Feature, settings: ConvSettings & { filters: number }): Feature {
    return this.convolution(x, checked('scope.conv', settings, denseRules));
  }

  /** Gives `multiplier` outputs for each channel, from that channel alone. Default 1. */
  depthwiseConv(x: Feature, settings: ConvSettings & { multiplier?: number }): Feature {
    return this.convolution(x, checked('scope.depthwiseConv', settings, depthwiseRules));
  }

  /** A batch norm on its own. */
  batchNorm(x: Feature): Feature {
    const shape = [x.channels];
    const weights = [
      this.weight('gamma', shape, () => 1, 'scale'),
      this.weight('beta', shape, () => 0, 'offset'),
      this.weight('moving_mean', shape, () => 0, 'mean'),
      this.weight('moving_variance', shape, () => 1, 'variance'),
    ];
    return batchNorm.apply([x, ...weights], { epsilon: NORM_EPSILON, momentum: NORM_MOMENTUM, unbiased: true });
  }

  private convolution(x: Feature, settings: CheckedSettings & { filters?: number; multiplier?: number }): Feature {
    const { filters, multiplier, kernelSize, strides: stride, bias, batchNorm: normScope, activation } = settings;
    const depthwise = !filters;
    const sides = typeof kernelSize === 'number' ? [kernelSize, kernelSize] : kernelSize;
    const kernelShape = [...sides, x.channels, filters ?? multiplier!];
    const bound = 1 / Math.sqrt(sides[0] * sides[1] * (depthwise ? 1 : x.channels));
    const uniform: Initializer = (random) => random.uniform(-bound, bound);
    const shifted: Initializer = (random, index) =>
      typeof bias === 'number' ? bias : uniform(random, index) + (typeof bias === 'function' ? bias(index) : 0);
    const weights = [
      depthwise
        ? this.weight('depthwise_kernel', kernelShape, uniform, 'depthwiseKernel')
        : this.weight('kernel', kernelShape, uniform, 'kernel'),
    ];
    if (bias !== false) weights.push(this.weight('bias', [convOutChannels(kernelShape, depthwise)], shifted, 'bias'));
    const padding = centredPadding(sides.map((side) => 2 * (settings.padding ?? side >> 1)));
    const sums = conv.apply([x, ...weights], { depthwise, stride, padding });
    return activated(normScope?.batchNorm(sums) ?? sums, activation);
  }

  private weight(name: string, shape: number[], initializer: Initializer, role: DeclaredRole): Feature {
    // TensorFlow.js misreads a saved name that starts with a digit, and appends _1, _2 to names that it has seen.
    if (/^\d|_\d+$/.test(name))
      throw new OptionError(`the weight name "${name}" may not start with a digit or end in _<digits>`);
    return this.declare({ path: this.prefix + name, shape, initializer, role });
  }
}
