import { range } from './numbers.js';
import { option, type Rule } from './options.js';

/** Class names in the order of their ids, or just how many there are. */
export type Classes = number | readonly string[];

export const classesRule: Rule<Classes> = option.integer().or(option.list(option.string()));

export function classNames(classes: Classes): string[] {
  return typeof classes === 'number' ? range(classes).map(String) : [...classes];
}
