// The options that `createDetector`, its calls and `evaluate` share.
import type { NmsSettings } from '../boxes/nms.js';
import type { DetectorInfo } from '../models/detector-info.js';
import { mapValues } from '../support/collections.js';
import { precisionRule } from '../support/float16.js';
import { type Declarations, option, Rule, type SettingsOf } from '../support/options.js';

export function classIdRule({ classes }: DetectorInfo): Rule<number> {
  return new Rule(
    `a class id from 0 to ${classes.length - 1}`,
    (id) => Number.isInteger(id) && (id as number) in classes,
  );
}

export const selectionOptions = {
  scoreThreshold: option.between(0, 1).default(0.25).help('A box is kept if it scores more.'),
  iouThreshold: option
    .between(0, 1)
    .default(0.45)
    .help('A box is suppressed if it overlaps a better one of its class by more. A one-to-one head has 1.'),
  multiLabel: option
    .boolean()
    .default(false)
    .help('Reports a box once for every class above the threshold, not only for its best. A one-to-one head does.'),
  maxDetections: option.integer().optional().help('The most boxes of each picture or tile.'),
  classAgnostic: option
    .boolean()
    .optional()
    .help(
      'Whether boxes of different classes suppress each other. Unset, they do above an IoU of 0.7, and not with `multiLabel`.',
    ),
  classIds: option
    .list(option.integer(0))
    .optional()
    .resolvedBy('all', ({ info }: { info: DetectorInfo }) => option.list(classIdRule(info)).optional())
    .help('The classes to keep.'),
};

export const finderOptions = {
  ...selectionOptions,
  compile: option.boolean().default(true).help('Runs the model through `compile`, and again when its weights change.'),
  precision: precisionRule.help('As in `compile`.'),
};

export type FinderSettings = SettingsOf<typeof finderOptions>;

/** The same options, with the defaults of a head, a detector or a call for those that select boxes. */
export function withSelection<Declared extends Declarations>(
  declared: Declared,
  defaults: Partial<NmsSettings> = {},
): Declared {
  return mapValues(declared as Declarations, (rule, key) =>
    key in selectionOptions && key in defaults ? rule.default(defaults[key as keyof NmsSettings]) : rule,
  ) as Declared;
}
