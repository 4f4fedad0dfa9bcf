// Writes users' text into a terminal, a CSV file, SVG or HTML so that it stays text.
import { sum } from './numbers.js';

/** Control characters in a user's text would drive a terminal or break a line. */
export const printable = (text: string): string => text.replace(/[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, ' ');

/** The first pattern that a sign matches gives its width. */
const SIGN_WIDTHS: [RegExp, number][] = [
  [/\p{M}/u, 0],
  [/[\u2e80-\u{10ffff}MW@%mw]/u, 1],
  [/[iljtfr .,:;'()]/, 0.38],
  [/\p{Lu}/u, 0.76],
];

/** An estimate that errs on the wide side, since there is no DOM to measure with. */
export const widthInEms = (text: string): number =>
  sum(Array.from(text, (sign) => SIGN_WIDTHS.find(([pattern]) => pattern.test(sign))?.[1] ?? 0.64));

/** Cuts out the middle of a long name, because similar names tend to differ at one end. */
export function shorten(name: string, maxEms: number): string {
  if (widthInEms(name) <= maxEms) return name;
  const signs = Array.from(new Intl.Segmenter().segment(name), ({ segment }) => segment);
  const ends = (count: number): string => `${signs.slice(0, count).join('')}…${signs.slice(-count).join('')}`;
  let count = 1;
  while (widthInEms(ends(count + 1)) <= maxEms) count++;
  return ends(count);
}

export type Cell = string | number | undefined;

function field(cell: Cell): string {
  if (typeof cell !== 'string') return String(cell ?? '');
  // A spreadsheet would run text that starts like a formula.
  const text = /^\s*[=+\-@]|^[\t\r]/.test(cell) ? `'${cell}` : cell;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

export function toCsv(rows: readonly (readonly Cell[])[]): string {
  return rows.map((row) => `${row.map(field).join(',')}\n`).join('');
}

export type Attributes = Record<string, string | number | undefined>;

export function escape(value: string | number): string {
  if (typeof value === 'number') return String(Math.round(value * 100) / 100);
  // XML has no way to write control characters or half a surrogate pair.
  return value.replace(/[\p{Cc}\p{Cs}\ufffe\uffff]/gu, ' ').replace(/[&<>"']/g, (sign) => `&#${sign.charCodeAt(0)};`);
}

/** An element around markup that is already safe. Children may come in lists, of any length. */
export function element(tag: string, attributes: Attributes, ...children: (string | readonly string[])[]): string {
  const written = Object.entries(attributes).map(([key, value]) =>
    value === undefined ? '' : ` ${key}="${escape(value)}"`,
  );
  return `<${tag}${written.join('')}>${children.flat().join('')}</${tag}>`;
}
