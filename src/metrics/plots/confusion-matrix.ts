import { clamp, largest, range, sum } from '../../support/numbers.js';
import { element, shorten } from '../../support/text.js';
import { PAIRING_IOU } from '../counting.js';
import type { Metrics } from '../summarize.js';
import { FONT_SIZE, INK, svgDocument, text, textWidth, title } from './svg.js';

const MAX_NAME_EMS = 14;
const GRID_SIDE = 400;
const MIN_CELL = 17;
const SCALE_STEPS = 20;
/** A larger grid cannot be read at any zoom, so only its most confused classes are named. */
const MAX_WHOLE_CLASSES = 100;
const MOST_CONFUSED = 40;

/** Counts by [predicted][true], with the background last. */
interface Grid {
  matrix: number[][];
  labels: string[];
  note?: string;
}

/** Merges all but the classes that are most often taken for another, or another for them. */
function condense(whole: number[][], classes: readonly string[]): Grid {
  const ids = range(classes.length);
  const mixUps = ids.map((id) => sum(ids.map((other) => (other === id ? 0 : whole[id][other] + whole[other][id]))));
  const withBackground = (id: number): number => whole[id][classes.length] + whole[classes.length][id];
  const ranked = ids.toSorted((a, b) => mixUps[b] - mixUps[a] || withBackground(b) - withBackground(a));
  const [named, merged] = [ranked.slice(0, MOST_CONFUSED).sort((a, b) => a - b), ranked.slice(MOST_CONFUSED)];
  const groups = [...named.map((id) => [id]), merged, [classes.length]];
  const matrix = groups.map((rows) =>
    groups.map((columns) => sum(rows.map((row) => sum(columns.map((column) => whole[row][column]))))),
  );
  const right = sum(merged.map((id) => whole[id][id]));
  return {
    matrix,
    labels: [...named.map((id) => classes[id]), `${merged.length} others`],
    note:
      `The ${MOST_CONFUSED} most confused of ${classes.length} classes. Among the others, ` +
      `${right} of ${matrix[MOST_CONFUSED][MOST_CONFUSED]} pairs have the right class.`,
  };
}

/** White to dark blue. One hue reads the same to every eye, and in grey. */
function shade(share: number): string {
  return `rgb(${[8, 69, 148].map((channel) => Math.round(255 + (channel - 255) * share))})`;
}

function colourScale(left: number, top: number): string[] {
  const height = 10;
  const swatches = range(SCALE_STEPS).map((step) =>
    element('rect', { x: left, y: top + step * height, width: 14, height, fill: shade(1 - step / (SCALE_STEPS - 1)) }),
  );
  return [
    ...swatches,
    element('rect', { x: left, y: top, width: 14, height: SCALE_STEPS * height, fill: 'none', stroke: INK }),
    ...[100, 50, 0].map((percent, index) => text(`${percent}%`, left + 19, top + (index * SCALE_STEPS * height) / 2)),
    text('Share of the column', -(top + (SCALE_STEPS * height) / 2), left + 66, {
      'text-anchor': 'middle',
      transform: 'rotate(-90)',
    }),
  ];
}

/** The confusion matrix as SVG. Colour is a cell's share of its true class. Of over 100 classes, 40 are named. */
export function plotConfusionMatrix({ confusionMatrix, classes, countThreshold }: Metrics): string {
  const { matrix, labels, note }: Grid =
    classes.length > MAX_WHOLE_CLASSES
      ? condense(confusionMatrix, classes)
      : { matrix: confusionMatrix, labels: classes };
  const names = [...labels, 'background'].map((name) => shorten(name, MAX_NAME_EMS));
  const cell = clamp(Math.floor(GRID_SIDE / names.length), MIN_CELL, 80);
  const side = cell * names.length;
  const nameWidth = largest(names.map(textWidth));
  const [left, top] = [nameWidth + 40, note ? 58 : 40];
  const totals = names.map((_, column) => sum(matrix.map((row) => row[column])));
  const middle = (index: number): number => (index + 0.5) * cell;

  const cells = matrix.flatMap((row, predicted) =>
    row.map((count, actual) => {
      if (count === 0) return '';
      const share = count / totals[actual];
      const square = element('rect', {
        x: left + actual * cell,
        y: top + predicted * cell,
        width: cell,
        height: cell,
        fill: shade(share),
      });
      const fontSize = FONT_SIZE * Math.min(1, (cell - 2) / textWidth(String(count)));
      return (
        square +
        text(String(count), left + middle(actual), top + middle(predicted), {
          'text-anchor': 'middle',
          'font-size': fontSize,
          fill: share > 0.6 ? '#fff' : INK,
        })
      );
    }),
  );
  const rules = range(names.length).map(
    (index) => `M${left + index * cell} ${top}v${side}M${left} ${top + index * cell}h${side}`,
  );
  const heading = `Confusion matrix (score above ${countThreshold}, IoU above ${PAIRING_IOU})`;

  return svgDocument(
    heading,
    Math.ceil(Math.max(left + side + 100, left + 1.25 * textWidth(heading))),
    Math.ceil(top + side + nameWidth + 42),
    [
      title(heading, left),
      note ? text(note, left, 40) : '',
      ...cells,
      element('path', { d: rules.join(''), stroke: '#e8e8e8', fill: 'none' }),
      element('rect', { x: left, y: top, width: side, height: side, fill: 'none', stroke: INK }),
      ...names.map((name, index) => text(name, left - 6, top + middle(index), { 'text-anchor': 'end' })),
      ...names.map((name, index) =>
        text(name, -(top + side + 6), left + middle(index), { 'text-anchor': 'end', transform: 'rotate(-90)' }),
      ),
      text('True class', left + side / 2, top + side + nameWidth + 26, {
        'text-anchor': 'middle',
        'font-weight': 'bold',
      }),
      text('Predicted class', -(top + side / 2), 14, {
        'text-anchor': 'middle',
        'font-weight': 'bold',
        transform: 'rotate(-90)',
      }),
      ...colourScale(left + side + 16, top),
    ],
  );
}
