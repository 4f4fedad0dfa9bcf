// One level of the anchor-free head of YOLOv8, YOLO11 and YOLO26: a branch for boxes and one for classes.
import type { Feature } from '../../graph/feature.js';
import * as ops from '../../graph/ops.js';
import type { Activation } from '../../graph/primitives/activations.js';
import { Block, type BlockArgs } from '../../layers/block.js';
import { activationRule, convUnit } from '../../layers/conv/conv-bn-act.js';
import type { Scope } from '../../layers/scope.js';
import { option, type Rules } from '../../support/options.js';

/** The options of `decoupledHead`. */
export interface DecoupledHeadArgs extends BlockArgs {
  /** How many classes there are. */
  classes: number;
  /** Image pixels per cell of this level. */
  stride: number;
  /** Logits for each side of a box. With 1, the logit is the distance itself. Default 16. */
  bins?: number;
  /** 'separable' has a depthwise and a 1 × 1 convolution for each 3 × 3 one. Default 'plain'. */
  classBranch?: 'plain' | 'separable';
  /** The box branch's hidden width. Default max(16, channels / 4, 4 × bins). */
  boxFilters?: number;
  /** The class branch's hidden width. Default max(channels, min(classes, 100)). */
  classFilters?: number;
  /** Default 'silu'. */
  activation?: Activation;
  /** Learns one prediction for each object, so that none needs suppressing. Default false. */
  oneToOne?: boolean;
  /** Only the loss reads it. Detectors and exports leave it out. Default false. */
  auxiliary?: boolean;
  /** Its loss does not train the layers before it. Default false. */
  stopGradient?: boolean;
}

export const branchRules = {
  bins: option.integer().default(16),
  classBranch: option.oneOf(['plain', 'separable']).default('plain'),
  boxFilters: option.integer().optional(),
  classFilters: option.integer().optional(),
};

/** The widths that are given, or else the official ones for an input of so many channels. */
export const hiddenWidths = (
  channels: number,
  { classes, bins, boxFilters, classFilters }: Omit<DecoupledHeadArgs, 'stride'> & { bins: number },
): { boxFilters: number; classFilters: number } => ({
  boxFilters: boxFilters ?? Math.max(16, channels >> 2, 4 * bins),
  classFilters: classFilters ?? Math.max(channels, Math.min(classes, 100)),
});

/** The class behind {@link decoupledHead}. */
export class DecoupledHead extends Block<DecoupledHeadArgs> {
  static readonly className: string = 'DetectionDecoupledHead';

  constructor(args: DecoupledHeadArgs) {
    const flag = option.boolean().default(false);
    super(args, {
      classes: option.integer(),
      stride: option.integer(),
      ...(branchRules as Rules<Required<Pick<DecoupledHeadArgs, keyof typeof branchRules>>>),
      activation: activationRule,
      oneToOne: flag,
      auxiliary: flag,
      stopGradient: flag,
    });
  }

  protected forward(scope: Scope, [input]: Feature[]): Feature {
    const { classes, stride, bins, classBranch, activation, stopGradient } = this.options;
    const { boxFilters, classFilters } = hiddenWidths(input.channels, this.options);
    let box = stopGradient ? ops.stopGradient(input) : input;
    let scores = box;
    for (const index of [0, 1]) {
      box = convUnit(scope.at(`box/${index}`), box, { filters: boxFilters, kernelSize: 3, activation });
      const at = scope.at(`class/${index}`);
      if (classBranch === 'plain') scores = convUnit(at, scores, { filters: classFilters, kernelSize: 3, activation });
      else {
        scores = at.at('0/conv').depthwiseConv(scores, { kernelSize: 3, activation, batchNorm: at.at('0/bn') });
        scores = convUnit(at.at('1'), scores, { filters: classFilters, activation });
      }
    }
    return ops.concat([
      scope.at('box/2').conv(box, { filters: 4 * bins, bias: 2 }),
      // The starting bias expects about 5 objects in a 640-pixel image, spread evenly over the classes.
      scope.at('class/2').conv(scores, { filters: classes, bias: Math.log(5 / classes / (640 / stride) ** 2) }),
    ]);
  }
}

/** Gives each cell the logits of its distances to a box's left, top, right and bottom, and then the classes'. */
export const decoupledHead = (args: DecoupledHeadArgs): DecoupledHead => new DecoupledHead(args);
