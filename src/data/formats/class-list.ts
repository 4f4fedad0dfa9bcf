import { numberedLines } from './lines.js';
import { faultAt } from './report.js';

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
