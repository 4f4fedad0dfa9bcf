import { OptionError } from '../../support/errors.js';
import { range } from '../../support/numbers.js';
import { CONFIDENCES } from '../confidence-curves.js';
import { RECALL_SAMPLES } from '../ranking.js';
import type { ClassMetrics, Metrics } from '../summarize.js';
import {
  FAINT_STROKE,
  GUIDE_STROKE,
  lineChart,
  MEAN_STROKE,
  type Series,
  seriesStroke,
  unitAxis,
} from './line-chart.js';

/** One model's results, drawn by class, or several models' by name. */
export type PlotInput = Metrics | Record<string, Metrics>;

/** More lines than this cannot be told apart. */
const MAX_NAMED_CLASSES = 12;
const EXTREMES = 3;
/** More grey lines than this only fill the frame, and the file. */
const MAX_GREY_CLASSES = 80;

type Curve = Omit<Series, 'style' | 'name'>;

const isOneModel = (input: PlotInput): input is Metrics => typeof input.protocol === 'string';

function protocolOf(input: PlotInput): string {
  const names = new Set((isOneModel(input) ? [input] : Object.values(input)).map(({ protocol }) => protocol));
  if (names.size !== 1)
    throw new OptionError(
      `A plot needs results of one protocol, but got ${names.size === 0 ? 'none' : [...names].join(' and ')}.`,
    );
  return `${[...names][0]} protocol`;
}

/** With many classes, the best and the worst few are named, and the rest are drawn in grey behind them. */
function classSeries(classes: readonly ClassMetrics[], curveOf: (row: ClassMetrics) => Curve): Series[] {
  const ranked = classes.toSorted((a, b) => b.ap50 - a.ap50);
  const others = classes.length > MAX_NAMED_CLASSES ? ranked.splice(EXTREMES, classes.length - 2 * EXTREMES) : [];
  const shown = Math.min(others.length, MAX_GREY_CLASSES);
  const evenlyByRank = range(shown).map((index) => others[Math.floor(((index + 0.5) * others.length) / shown)]);
  const label = `${shown < others.length ? `${shown} of ` : ''}${others.length} classes between`;
  return [
    ...evenlyByRank.map((row, index) => ({
      points: curveOf(row).points,
      style: FAINT_STROKE,
      name: index === 0 ? label : undefined,
    })),
    ...(others.length > 0 ? ranked : classes).map((row, index) => ({
      ...curveOf(row),
      name: row.name,
      style: seriesStroke(index),
    })),
  ];
}

function seriesOf(
  input: PlotInput,
  ofModel: (metrics: Metrics) => Curve,
  ofClass: (row: ClassMetrics) => Curve,
): Series[] {
  if (isOneModel(input))
    return [...classSeries(input.perClass, ofClass), { ...ofModel(input), name: 'all classes', style: MEAN_STROKE }];
  return Object.entries(input).map(([name, metrics], index) => ({
    ...ofModel(metrics),
    name,
    style: seriesStroke(index),
  }));
}

/** Precision against recall at IoU 0.5, as SVG. The legend gives each curve's AP. */
export function plotPrCurve(input: PlotInput): string {
  const curve = (precisions: number[], ap: number): Curve => ({
    note: ap.toFixed(3),
    points: precisions.map((precision, k) => [RECALL_SAMPLES[k], precision]),
  });
  return lineChart({
    title: `Precision and recall at IoU 0.5 (${protocolOf(input)})`,
    x: unitAxis('Recall'),
    y: unitAxis('Precision'),
    series: [
      ...seriesOf(
        input,
        ({ prCurve, map50 }) => curve(prCurve, map50),
        ({ prCurve, ap50 }) => curve(prCurve, ap50),
      ),
      {
        name: 'break-even, P = R',
        points: [
          [0, 0],
          [1, 1],
        ],
        style: GUIDE_STROKE,
      },
    ],
  });
}

/** F1 against confidence at IoU 0.5, as SVG, with the peak marked. */
export function plotF1Curve(input: PlotInput): string {
  const pointsOf = (values: number[]): Series['points'] => values.map((value, k) => [CONFIDENCES[k], value]);
  return lineChart({
    title: `F1 and confidence at IoU 0.5 (${protocolOf(input)})`,
    x: unitAxis('Confidence'),
    y: unitAxis('F1'),
    series: seriesOf(
      input,
      ({ curves, f1, confidence }) => ({
        points: pointsOf(curves.f1),
        mark: [confidence, f1],
        note: `${f1.toFixed(3)} at ${confidence.toFixed(3)}`,
      }),
      ({ curves, f1 }) => ({ points: pointsOf(curves.f1), note: f1.toFixed(3) }),
    ),
  });
}
