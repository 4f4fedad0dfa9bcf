import { RECALL_SAMPLES } from '../ranking.js';
import type { Metrics } from '../summarize.js';
import { FAINT_STROKE, lineChart, MEAN_STROKE, type Series, seriesStroke, unitAxis } from './line-chart.js';

/** More lines than this cannot be told apart, so they are drawn in grey behind their mean. */
const MAX_NAMED_CLASSES = 12;

const pointsOf = (curve: number[]): Series['points'] => curve.map((precision, k) => [RECALL_SAMPLES[k], precision]);

/** Precision against recall at IoU 0.5, for each class and their mean, as SVG. */
export function plotPrCurve({ perClass, prCurve, map50, protocol }: Metrics): string {
  const classes = perClass.map(({ name, ap50, prCurve: curve }, index): Series =>
    perClass.length > MAX_NAMED_CLASSES
      ? {
          name: index === 0 ? `each of ${perClass.length} classes` : undefined,
          points: pointsOf(curve),
          style: FAINT_STROKE,
        }
      : { name, note: ap50.toFixed(3), points: pointsOf(curve), style: seriesStroke(index) },
  );
  return lineChart({
    title: `Precision and recall at IoU 0.5 (${protocol} protocol)`,
    x: unitAxis('Recall'),
    y: unitAxis('Precision'),
    series: [
      ...classes,
      { name: 'all classes', note: map50.toFixed(3), points: pointsOf(prCurve), style: MEAN_STROKE },
    ],
  });
}
