import type { Difference } from '../metrics/bootstrap.js';
import { type Cell, toCsv } from '../support/csv.js';
import { printable } from '../support/text.js';
import type { Spread, StudyRow } from './summary.js';

const signed = (value: number): string => `${value < 0 ? '−' : '+'}${Math.abs(value).toFixed(3)}`;

const withSpread = ({ mean, deviation }: Spread, digits = 3): string =>
  [mean, ...(deviation === undefined ? [] : [deviation])].map((value) => value.toFixed(digits)).join(' ± ');

const withInterval = (gain?: Difference): string =>
  gain ? `${signed(gain.value)} [${signed(gain.low)}, ${signed(gain.high)}]` : '';

const COLUMNS: Record<string, (row: StudyRow) => string> = {
  Variant: (row) => row.variant,
  Modules: (row) => row.modules.join(', '),
  Seeds: (row) => String(row.runs.length),
  'Parameters (M)': (row) => (row.params / 1e6).toFixed(2),
  GFLOPs: (row) => row.gflops.toFixed(2),
  'Size (MB)': (row) => row.fileMegabytes.toFixed(1),
  'Training (min)': (row) => (row.trainingSeconds.mean / 60).toFixed(1),
  FPS: (row) => row.framesPerSecond.mean.toFixed(1),
  P: (row) => withSpread(row.precision),
  R: (row) => withSpread(row.recall),
  F1: (row) => withSpread(row.f1),
  'mAP@0.5': (row) => withSpread(row.map50),
  'mAP@0.5:0.95': (row) => withSpread(row.map50To95),
  'Gain in mAP@0.5': (row) => withInterval(row.gain?.map50),
  'Gain in mAP@0.5:0.95': (row) => withInterval(row.gain?.map50To95),
};

/** The first columns are words, and the rest figures. */
export const TEXT_COLUMNS = 2;

/** The headings, then each row, as plain text on one line. */
export function tableCells(rows: readonly StudyRow[]): string[][] {
  const cells = rows.map((row) => Object.values(COLUMNS).map((cell) => printable(cell(row))));
  return [Object.keys(COLUMNS), ...cells];
}

export function toMarkdown(rows: readonly StudyRow[]): string {
  const [headings, ...body] = tableCells(rows);
  const escape = (cell: string, column: number): string =>
    column < TEXT_COLUMNS ? cell.replace(/[\\`*_[\]<>|&~$#!:@]/g, '\\$&') : cell;
  const rule = headings.map((_, column) => (column < TEXT_COLUMNS ? '---' : '--:'));
  return [headings, rule, ...body.map((cells) => cells.map(escape))]
    .map((cells) => `| ${cells.join(' | ')} |\n`)
    .join('');
}

const LATEX_SIGNS: Record<string, string> = {
  '\\': '\\textbackslash{}',
  '~': '\\textasciitilde{}',
  '^': '\\textasciicircum{}',
  '<': '\\textless{}',
  '>': '\\textgreater{}',
  '|': '\\textbar{}',
  '"': '\\textquotedbl{}',
  // After a row's \\, these two would be read as its arguments.
  '[': '{[}',
  '*': '{*}',
  '±': '$\\pm$',
  '−': '$-$',
};

/** A `tabular` that needs the booktabs package. */
export function toLatex(rows: readonly StudyRow[]): string {
  const escape = (cell: string): string =>
    cell.replace(/[\\~^<>|"[*±−&%$#_{}]/g, (sign) => LATEX_SIGNS[sign] ?? `\\${sign}`);
  const [headings, ...body] = tableCells(rows).map((cells) => `${cells.map(escape).join(' & ')} \\\\`);
  const alignment = 'l'.repeat(TEXT_COLUMNS).padEnd(Object.keys(COLUMNS).length, 'r');
  return [
    `\\begin{tabular}{${alignment}}`,
    '\\toprule',
    headings,
    '\\midrule',
    ...body,
    '\\bottomrule',
    '\\end{tabular}\n',
  ].join('\n');
}

/** Unrounded, with a column for each number. */
export function toStudyCsv(rows: readonly StudyRow[]): string {
  const spreads = ['trainingSeconds', 'framesPerSecond', 'precision', 'recall', 'f1', 'map50', 'map50To95'] as const;
  const columns: [string, (row: StudyRow) => Cell][] = [
    ['variant', (row) => row.variant],
    ['modules', (row) => row.modules.join(', ')],
    ['seeds', (row) => row.runs.length],
  ];
  for (const name of ['params', 'gflops', 'fileMegabytes'] as const) columns.push([name, (row) => row[name]]);
  for (const name of spreads)
    columns.push([name, (row) => row[name].mean], [`${name}_deviation`, (row) => row[name].deviation]);
  for (const name of ['map50', 'map50To95'] as const) {
    for (const part of ['value', 'low', 'high'] as const)
      columns.push([`${name}_gain_${part}`, (row) => row.gain?.[name][part]]);
  }
  return toCsv([columns.map(([name]) => name), ...rows.map((row) => columns.map(([, cell]) => cell(row)))]);
}
