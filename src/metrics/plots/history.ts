import { largest, sum } from '../../support/numbers.js';
import { axisUpTo, lineChart, type Series, seriesStroke, unitAxis } from './line-chart.js';

/** What the plots read of an epoch. `train`'s history has this form. */
export interface EpochFigures {
  epoch: number;
  /** The terms of the loss, by name. */
  loss: Record<string, number>;
  validation?: { map50: number; map50To95: number };
}

/** One run's history, or several runs' by name. */
export type HistoryInput = readonly EpochFigures[] | Record<string, readonly EpochFigures[]>;

type Measures = Record<string, (figures: EpochFigures) => number | undefined>;

/** One run is drawn with all the measures, and several with the first alone. */
function seriesOf(input: HistoryInput, measures: Measures): Series[] {
  const lines = Array.isArray(input)
    ? Object.entries(measures).map(([name, measure]) => ({ name, measure, history: input as EpochFigures[] }))
    : Object.entries(input as Record<string, EpochFigures[]>).map(([name, history]) => ({
        name,
        measure: Object.values(measures)[0],
        history,
      }));
  return lines.map(({ name, measure, history }, index) => {
    const points = history
      .map((figures) => [figures.epoch, measure(figures)!] as const)
      .filter(([, value]) => Number.isFinite(value));
    return { name, points, style: seriesStroke(index), mark: points.length === 1 ? points[0] : undefined };
  });
}

const extent = (series: Series[], axis: 0 | 1): number =>
  Math.max(0, largest(series.flatMap(({ points }) => points.map((point) => point[axis]))));

const epochAxis = (series: Series[]): ReturnType<typeof axisUpTo> => axisUpTo('Epoch', Math.max(5, extent(series, 0)));

const TERM_LABELS: Record<string, string> = { obj: 'objectness', cls: 'class' };

/** The training loss by epoch, as SVG. */
export function plotLoss(input: HistoryInput): string {
  const terms = Object.keys((input as EpochFigures[])[0]?.loss ?? {});
  const series = seriesOf(input, {
    total: ({ loss }) => sum(Object.values(loss)),
    ...Object.fromEntries(terms.map((term) => [TERM_LABELS[term] ?? term, ({ loss }: EpochFigures) => loss[term]])),
  });
  return lineChart({
    title: 'Training loss',
    x: epochAxis(series),
    y: axisUpTo('Loss', extent(series, 1) || 1),
    series,
  });
}

/** The validation mAP by epoch, as SVG. */
export function plotMap(input: HistoryInput): string {
  const series = seriesOf(input, {
    'mAP@0.5': ({ validation }) => validation?.map50,
    'mAP@0.5:0.95': ({ validation }) => validation?.map50To95,
  });
  return lineChart({
    title: 'Validation mAP',
    x: epochAxis(series),
    y: unitAxis(Array.isArray(input) ? 'mAP' : 'mAP@0.5'),
    series,
  });
}
