export { MetricsAccumulator, type MetricsOptions } from './accumulator.js';
export type { ConfidenceCurves } from './confidence-curves.js';
export { plotPrCurve } from './plots/pr-curve.js';
export type { ProtocolName } from './protocols.js';
export type { BoxFormat, ImageInput, Label, Prediction } from './read-image.js';
export type { ClassMetrics, Metrics } from './summarize.js';
