// Plain text as labelling tools write it: lines, numbers and class lists.
import { faultAt } from './report.js';

/** The lines that are not blank, trimmed, with their numbers from 1. */
export function numberedLines(text: string): { number: number; text: string }[] {
  return text
    .split(/\r\n|\r|\n/)
    .map((line, index) => ({ number: index + 1, text: line.trim() }))
    .filter((line) => line.text !== '');
}

/** Takes a comma as a decimal mark, since the field has already been split from its neighbours. */
export function parseNumber(field: string): number | undefined {
  const value = /^[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?$/i.test(field) ? Number(field.replace(',', '.')) : NaN;
  return Number.isFinite(value) ? value : undefined;
}

/** Reads a `classes.txt`, which has one name on each line. */
export function parseClassList(text: string, file: string): string[] {
  const lines = numberedLines(text);
  if (lines.length === 0) throw faultAt(file, 'it names no classes');
  // Tools differ on whether a blank line takes an id, so every name after one could be off by one.
  const blank = lines.findIndex((line, index) => line.number !== index + 1);
  if (blank >= 0)
    throw faultAt({ file, line: blank + 1 }, 'a blank line leaves the ids of the classes after it in doubt');
  return lines.map((line) => line.text);
}
