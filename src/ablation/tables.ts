import type { Difference } from '../metrics/bootstrap.js';
import { groupBy } from '../support/collections.js';
import { type Cell, printable, toCsv } from '../support/text.js';
import type { JobFailure } from './job-result.js';
import type { Spread, StudyRow, StudyTable } from './summary.js';

const signed = (value: number): string => `${value < 0 ? '−' : '+'}${Math.abs(value).toFixed(3)}`;

const withSpread = ({ mean, deviation }: Spread, digits = 3): string =>
  [mean, ...(deviation === undefined ? [] : [deviation])].map((value) => value.toFixed(digits)).join(' ± ');

function withInterval({ value, low, high }: Partial<Difference> = {}): string {
  if (value === undefined) return '';
  return low === undefined || high === undefined ? signed(value) : `${signed(value)} [${signed(low)}, ${signed(high)}]`;
}

const MAX_MESSAGE_LENGTH = 160;

/** Such as `seeds 1, 2: <the error>`. */
function describeFailures(failures: readonly JobFailure[]): string {
  const brief = ({ message }: JobFailure): string =>
    message.length > MAX_MESSAGE_LENGTH ? `${Array.from(message).slice(0, MAX_MESSAGE_LENGTH).join('')}…` : message;
  return [...groupBy(failures, brief)]
    .map(
      ([message, jobs]) => `seed${jobs.length > 1 ? 's' : ''} ${jobs.map(({ seed }) => seed).join(', ')}: ${message}`,
    )
    .join('; ');
}

/** A line for each variant that has a result or a failure. */
function linesOf({ variants, rows, failed }: StudyTable): { variant: string; row?: StudyRow; failures: string }[] {
  return variants
    .map((variant) => ({
      variant,
      row: rows.find((row) => row.variant === variant),
      failures: describeFailures(failed.filter((job) => job.variant === variant)),
    }))
    .filter(({ row, failures }) => row || failures);
}

/** The column of failures is there only if it has something to say. */
const ifFailed = ({ failed }: StudyTable, cell: string): string[] => (failed.length > 0 ? [cell] : []);

const FIGURES: Record<string, (row: StudyRow) => string> = {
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

export interface TableCells {
  headings: string[];
  /** Plain text on one line. */
  body: string[][];
  /** The first columns are words, and the rest figures. */
  textColumns: number;
}

export function tableCells(table: StudyTable): TableCells {
  const words = ['Variant', 'Modules', ...ifFailed(table, 'Failed')];
  const body = linesOf(table).map(({ variant, row, failures }) =>
    [
      variant,
      row?.modules.join(', ') ?? '',
      ...ifFailed(table, failures),
      String(row?.runs.length ?? 0),
      ...Object.values(FIGURES).map((cell) => (row ? cell(row) : '')),
    ].map(printable),
  );
  return { headings: [...words, 'Seeds', ...Object.keys(FIGURES)], body, textColumns: words.length };
}

export function toMarkdown({ headings, body, textColumns }: TableCells): string {
  const escape = (cell: string, column: number): string =>
    column < textColumns ? cell.replace(/[\\`*_[\]<>|&~$#!:@]/g, '\\$&') : cell;
  const rule = headings.map((_, column) => (column < textColumns ? '---' : '--:'));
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
export function toLatex(cells: TableCells): string {
  const escape = (cell: string): string =>
    cell.replace(/[\\~^<>|"[*±−&%$#_{}]/g, (sign) => LATEX_SIGNS[sign] ?? `\\${sign}`);
  const [headings, ...body] = [cells.headings, ...cells.body].map((line) => `${line.map(escape).join(' & ')} \\\\`);
  const alignment = 'l'.repeat(cells.textColumns).padEnd(cells.headings.length, 'r');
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
export function toStudyCsv(table: StudyTable): string {
  const spreads = ['trainingSeconds', 'framesPerSecond', 'precision', 'recall', 'f1', 'map50', 'map50To95'] as const;
  const columns: [string, (row: StudyRow) => Cell][] = [];
  for (const name of ['params', 'gflops', 'fileMegabytes'] as const) columns.push([name, (row) => row[name]]);
  for (const name of spreads)
    columns.push([name, (row) => row[name].mean], [`${name}_deviation`, (row) => row[name].deviation]);
  for (const name of ['map50', 'map50To95'] as const) {
    for (const part of ['value', 'low', 'high'] as const)
      columns.push([`${name}_gain_${part}`, (row) => row.gain?.[name][part]]);
  }
  const lines = linesOf(table).map(({ variant, row, failures }) => [
    variant,
    row?.modules.join(', '),
    row?.runs.length ?? 0,
    ...columns.map(([, cell]) => row && cell(row)),
    ...ifFailed(table, failures),
  ]);
  return toCsv([
    ['variant', 'modules', 'seeds', ...columns.map(([name]) => name), ...ifFailed(table, 'failed')],
    ...lines,
  ]);
}
