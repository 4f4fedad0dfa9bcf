import { combineTerms } from '../heads/head.js';
import { plotF1Curve, plotPrCurve } from '../metrics/plots/curves.js';
import { type EpochFigures, plotLoss, plotMap } from '../metrics/plots/history.js';
import { groupBy } from '../support/collections.js';
import { messageOf } from '../support/errors.js';
import { mean } from '../support/numbers.js';
import { element, escape } from '../support/text.js';
import { describeJob, type Job, type ScoredSplit } from './study-jobs.js';
import type { StudyRow } from './summary.js';
import type { TableCells } from './tables.js';

const styleOf = ({ textColumns }: TableCells): string => `
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 1400px; margin: 2em auto; padding: 0 1em }
div { overflow-x: auto }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: .4em .6em; border-bottom: 1px solid #ccc; text-align: left }
tr > :nth-child(n + ${textColumns + 1}) { text-align: right }
td:nth-child(n + ${textColumns + 1}) { white-space: nowrap }
td:nth-child(n + 2):nth-child(-n + ${textColumns}) { min-width: 16em }
svg { max-width: 100%; height: auto; margin: 1em 1em 0 0 }`;

/** The mean over the seeds that reached each epoch. */
function meanHistory({ runs }: StudyRow): EpochFigures[] {
  return [
    ...groupBy(
      runs.flatMap(({ history }) => history),
      ({ epoch }) => epoch,
    ),
  ].map(([epoch, reports]) => {
    const losses = reports.map(({ loss }) => loss);
    const scored = reports.flatMap(({ validation }) => validation ?? []);
    const [map50, map50To95] = (['map50', 'map50To95'] as const).map((score) =>
      mean(scored.map((scores) => scores[score])),
    );
    return {
      epoch,
      loss: combineTerms(losses, mean),
      validation: scored.length > 0 ? { map50, map50To95 } : undefined,
    };
  });
}

function middleRun({ runs }: StudyRow): StudyRow['runs'][number] {
  return runs.toSorted((a, b) => a.metrics.map50 - b.metrics.map50)[(runs.length - 1) >> 1];
}

const paragraph = (text: string): string => element('p', {}, escape(text));

function tableOf({ headings, body }: TableCells): string {
  const line = (tag: string, cells: string[]): string =>
    element(
      'tr',
      {},
      cells.map((cell) => element(tag, {}, escape(cell))),
    );
  return element(
    'div',
    {},
    element(
      'table',
      {},
      line('th', headings),
      body.map((cells) => line('td', cells)),
    ),
  );
}

/** A plot that cannot be drawn is replaced by a note, so that the report keeps its table. */
function plotOrNote(plot: () => string): string {
  try {
    return plot();
  } catch (error) {
    return paragraph(`A plot could not be drawn: ${messageOf(error)}`);
  }
}

function findings({ rows, baseline, scoredOn }: Page): string[] {
  const byName = <T>(pick: (row: StudyRow) => T): Record<string, T> =>
    Object.fromEntries(rows.map((row) => [row.variant, pick(row)]));
  const [histories, metrics] = [byName(meanHistory), byName((row) => middleRun(row).metrics)];
  const runs = rows.flatMap((row) => row.runs);
  const { protocol, images } = runs[0].metrics;
  const split = scoredOn === 'test' ? 'the test split' : 'the validation split, which also chose the epoch';
  return [
    paragraph(
      `Scores are under the ${protocol} protocol on the ${images} images of ${split}, as the mean ± the standard ` +
        `deviation over seeds. P, R and F1 are read at the confidence with the best F1. Gains are over ${baseline}. ` +
        'From two seeds on, they have a 95% interval for the noise of both seeds and images. Sizes are in float16. ' +
        `Times are from the backend ${[...new Set(runs.map(({ backend }) => backend))].join(' and ')}.`,
    ),
    ...[...new Set(runs.flatMap(({ warnings }) => warnings))].map(paragraph),
    element('h2', {}, 'Training, as the mean over seeds'),
    ...[plotMap, plotLoss].map((plot) => plotOrNote(() => plot(histories))),
    element('h2', {}, 'The seed with the median mAP@0.5'),
    ...[plotPrCurve, plotF1Curve].map((plot) => plotOrNote(() => plot(metrics))),
  ];
}

interface Page {
  cells: TableCells;
  rows: readonly StudyRow[];
  pending: readonly Job[];
  baseline: string;
  scoredOn: ScoredSplit['name'];
}

/** One page that needs no other file and runs no script. */
export function toHtml(page: Page): string {
  const { cells, rows, pending } = page;
  return [
    '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
    element('title', {}, 'Ablation study'),
    element('style', {}, styleOf(cells)),
    element('h1', {}, 'Ablation study'),
    ...(pending.length > 0 ? [paragraph(`Not finished: ${pending.map(describeJob).join(', ')}.`)] : []),
    ...(cells.body.length > 0 ? [tableOf(cells)] : []),
    ...(rows.length > 0 ? findings(page) : []),
    '</html>\n',
  ].join('\n');
}
