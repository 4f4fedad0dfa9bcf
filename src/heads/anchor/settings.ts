import type { DetectorInfo } from '../../models/detector-info.js';
import { option, type Rules } from '../../support/options.js';

/** The settings of YOLOv7's loss. */
export interface LossSettings {
  /** 'plain' makes every candidate a positive. 'ota' keeps those that predict each box best. */
  assignment: 'plain' | 'ota';
  /** The three gains are final: nothing scales them further. */
  boxGain: number;
  objGain: number;
  clsGain: number;
  objPositiveWeight: number;
  clsPositiveWeight: number;
  labelSmoothing: number;
  /** A box pairs with an anchor if their widths and their heights are both within this ratio. */
  anchorRatioLimit: number;
  /** The weight of each head's objectness. */
  levelBalance: readonly number[];
}

/** What recipes differ in. */
export type LossDefaults = Pick<LossSettings, 'assignment' | 'objGain' | 'clsGain'>;

/** YOLOv7's 4, 1 and 0.4 for strides 8, 16 and 32, continued for other heads. */
const balanceOf = (stride: number): number => (stride <= 16 ? (16 / stride) ** 2 : 0.4 * (32 / stride) ** 2);

export function lossRules({ levels }: DetectorInfo, defaults: LossDefaults): Rules<LossSettings> {
  return {
    assignment: option.oneOf(['plain', 'ota']).default(defaults.assignment),
    boxGain: option.nonNegative().default(0.05),
    objGain: option.nonNegative().default(defaults.objGain),
    clsGain: option.nonNegative().default(defaults.clsGain),
    objPositiveWeight: option.positive().default(1),
    clsPositiveWeight: option.positive().default(1),
    labelSmoothing: option.between(0, 1).default(0),
    anchorRatioLimit: option.positive().default(4),
    levelBalance: option
      .list(option.nonNegative(), levels.length)
      .default(levels.map(({ stride }) => balanceOf(stride))),
  };
}
