import { parse, YAMLError } from 'yaml';
import { DataError, messageOf } from '../../support/errors.js';
import { range } from '../../support/numbers.js';

export const SPLITS = ['train', 'val', 'test'] as const;
/**
 * A part of a dataset.
 * @useDeclaredType
 */
export type Split = (typeof SPLITS)[number];

export interface DataYaml {
  classes: string[];
  path?: string;
  /** Each split's folders and image lists, as written. */
  splits: Record<Split, string[]>;
}

const isUnset = (value: unknown): boolean => value == null || /^(|~|null)$/i.test(String(value));
const isText = (value: unknown): value is string => typeof value === 'string';

function readNames(names: unknown): string[] {
  if (typeof names !== 'object' || names === null) throw new DataError('`names` must list the classes');
  // A list and a map from ids both index by number.
  const ordered = range(Object.keys(names).length).map((id) => (names as unknown[])[id]);
  if (ordered.length === 0 || !ordered.every(isText)) {
    throw new DataError('`names` must be a list of names, or a map from the ids 0, 1, 2... with no gaps');
  }
  return ordered;
}

function readPaths(key: string, value: unknown): string[] {
  const paths = isUnset(value) ? [] : [value].flat();
  if (!paths.every(isText)) throw new DataError(`\`${key}\` must be a path or a list of paths`);
  return paths;
}

export function parseDataYaml(text: string, file: string): DataYaml {
  try {
    // Tabs and no-break spaces come from editors and web pages, and YAML takes neither for a space.
    // The failsafe schema keeps every value as text, so that classes called `no` or `010` keep their names.
    const yaml = (parse(text.replace(/\r\n?/g, '\n').replace(/[\t\u00a0]/g, ' '), {
      schema: 'failsafe',
      logLevel: 'error',
    }) ?? {}) as Record<string, unknown>;
    const classes = readNames(yaml.names);
    if (!isUnset(yaml.nc) && Number(yaml.nc) !== classes.length) {
      throw new DataError(`\`nc\` is ${yaml.nc}, but \`names\` has ${classes.length} names`);
    }
    const splits = {
      train: readPaths('train', yaml.train),
      val: readPaths('val', yaml.val ?? yaml.valid ?? yaml.validation),
      test: readPaths('test', yaml.test),
    };
    if (splits.train.length === 0) throw new DataError('`train` must name the training images');
    return { classes, path: readPaths('path', yaml.path)[0], splits };
  } catch (cause) {
    // The parser's message already names the line.
    const line = cause instanceof YAMLError ? cause.linePos?.[0].line : undefined;
    throw new DataError(`${file}: ${messageOf(cause).split('\n')[0].replace(/:$/, '')}.`, { file, line, cause });
  }
}
