export { MetricsAccumulator } from './accumulator.js';
export {
  type Bootstrap,
  bootstrapMap,
  type BootstrapOptions,
  compareModels,
  type Difference,
  type Interval,
} from './bootstrap.js';
export { accumulateCoco, type CocoGroundTruth, type CocoResult, evaluateCoco, toCocoResults } from './coco-json.js';
export { plotConfusionMatrix } from './plots/confusion-matrix.js';
export { plotF1Curve, plotPrCurve } from './plots/curves.js';
export { plotLoss, plotMap } from './plots/history.js';
export type { ProtocolName } from './protocols.js';
export type { BoxFormat, ImageInput, Label, Prediction } from './read-image.js';
export type { MetricsOptions, ScoringOptions } from './settings.js';
export type { ClassMetrics, Metrics } from './summarize.js';
export { formatMetrics } from './table.js';
