import type { NmsSettings } from '../boxes/nms.js';
import type { DetectorInfo } from '../models/detector-info.js';
import { type Precision, precisionRule } from '../support/float16.js';
import { option, Rule, type Rules } from '../support/options.js';

export interface FinderSettings extends NmsSettings {
  /** Runs the model through `compile`. Default true. */
  compile: boolean;
  /** As in `compile`. */
  precision: Precision;
}

export function classIdRule({ classes }: DetectorInfo): Rule<number> {
  return new Rule(
    `a class id from 0 to ${classes.length - 1}`,
    (id) => Number.isInteger(id) && (id as number) in classes,
  );
}

type Thresholds = Pick<NmsSettings, 'scoreThreshold' | 'iouThreshold' | 'multiLabel'>;

export function selectionRules(info: DetectorInfo, defaults: Thresholds & Partial<NmsSettings>): Rules<NmsSettings> {
  return {
    scoreThreshold: option.between(0, 1).default(defaults.scoreThreshold),
    iouThreshold: option.between(0, 1).default(defaults.iouThreshold),
    multiLabel: option.boolean().default(defaults.multiLabel),
    maxDetections: option.integer().optional().default(defaults.maxDetections),
    classAgnostic: option.boolean().optional().default(defaults.classAgnostic),
    classIds: option.list(classIdRule(info)).optional().default(defaults.classIds),
  };
}

export function finderRules(info: DetectorInfo, defaults: Thresholds & Partial<NmsSettings>): Rules<FinderSettings> {
  return { ...selectionRules(info, defaults), compile: option.boolean().default(true), precision: precisionRule };
}
