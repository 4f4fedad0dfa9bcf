// One level of YOLOv7's anchor-based head (Wang et al., 2022), with YOLOR's implicit vectors, and of YOLOv5's.
import type { Feature } from '../../graph/feature.js';
import * as ops from '../../graph/ops.js';
import { Block, type BlockArgs } from '../../layers/block.js';
import type { Scope } from '../../layers/scope.js';
import { option, type Rule } from '../../support/options.js';

/** The index of objectness among an anchor's logits, after x, y, width and height. */
export const OBJECTNESS = 4;
/** How many logits come before the classes'. */
export const BOX_FIELDS = 5;

/** The [width, height] of each anchor of one level, in pixels. */
export type Anchors = readonly (readonly number[])[];

export const anchorsRule: Rule<Anchors> = option.list(option.list(option.positive(), 2));

/** The options of `detectionHead` and `plainAnchorHead`. */
export interface DetectionHeadArgs extends BlockArgs {
  /** How many classes there are. */
  classes: number;
  anchors: Anchors;
  /** Image pixels per cell of this level. */
  stride: number;
}

/** The class behind {@link detectionHead}. */
export class DetectionHead extends Block<DetectionHeadArgs> {
  static readonly className: string = 'DetectionHead';

  constructor(args: DetectionHeadArgs) {
    super(args, { classes: option.integer(), anchors: anchorsRule, stride: option.integer() });
  }

  /** The anchors that decoding uses. */
  get anchors(): Anchors {
    return this.options.anchors;
  }

  /** Replaces them with as many others, as `train` does when it refits them. */
  set anchors(anchors: Anchors) {
    const { length } = this.anchors;
    if (!anchorsRule.accepts(anchors) || anchors.length !== length)
      throw this.error(`anchors must be ${length} pairs of positive numbers`);
    this.options.anchors = anchors;
  }

  protected forward(scope: Scope, [x]: Feature[]): Feature {
    const shift = scope.vector('implicit_add', x.channels, (random) => random.normal(0, 0.02));
    const logits = this.logits(scope, ops.add(x, shift), 0.99);
    return ops.multiply(
      logits,
      scope.vector('implicit_multiply', logits.channels, (random) => random.normal(1, 0.02)),
    );
  }

  /**
   * The starting biases expect about 8 objects in a 640-pixel image, spread evenly over the classes.
   * @internal
   */
  protected logits(scope: Scope, x: Feature, almostOne: number): Feature {
    const { classes, anchors, stride } = this.options;
    const fields = BOX_FIELDS + classes;
    const bias = (channel: number): number => {
      const field = channel % fields;
      if (field < OBJECTNESS) return 0;
      return Math.log(field === OBJECTNESS ? 8 / (640 / stride) ** 2 : 0.6 / (classes - almostOne));
    };
    return scope.at('conv').conv(x, { filters: anchors.length * fields, bias });
  }
}

/** Gives each anchor of each cell the logits (x, y, width, height, objectness, classes...). */
export const detectionHead = (args: DetectionHeadArgs): DetectionHead => new DetectionHead(args);

/** The class behind {@link plainAnchorHead}. */
export class PlainAnchorHead extends DetectionHead {
  static override readonly className: string = 'DetectionPlainAnchorHead';

  protected override forward(scope: Scope, [x]: Feature[]): Feature {
    return this.logits(scope, x, 0.99999);
  }
}

/** YOLOv5's head: a `detectionHead` without the implicit vectors. */
export const plainAnchorHead = (args: DetectionHeadArgs): PlainAnchorHead => new PlainAnchorHead(args);
