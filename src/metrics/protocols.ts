import { mean, sum } from '../support/numbers.js';
import { precisionEnvelope, type Ranking, slopedPrecision, stepPrecision, trapezoidMean } from './ranking.js';

/** 0.9 has the rounding error of NumPy's linspace, so that a match on the threshold goes as in the reference tools. */
export const IOU_THRESHOLDS = [0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.8999999999999999, 0.95];

/** How a protocol configures the one matching core, and how it turns a ranking into AP. */
export interface Protocol {
  /** 1 if corners are whole pixels, both of them inside the box. */
  pixelMargin: 0 | 1;
  clipToImage: boolean;
  /** Whether an IoU equal to the threshold is a miss. */
  strictThreshold: boolean;
  /** Whether detections are paired with labels anew at each threshold, or once at the first. */
  rematch: boolean;
  /** Whether a detection whose best label is taken tries the next. */
  fallBack: boolean;
  keepCrowds: boolean;
  /** For each image and class. */
  maxDetections: number;
  /** Whether precision and recall are interpolated between scores, or counted at each confidence. */
  interpolateScores: boolean;
  /** Precision at the 101 recall samples. */
  precisionCurve(ranking: Ranking): number[];
  averagePrecision(ranking: Ranking): number;
}

function slopedArea(
  closingRecall: (finalRecall: number) => number,
): Pick<Protocol, 'precisionCurve' | 'averagePrecision'> {
  const precisionCurve = (ranking: Ranking): number[] => slopedPrecision(ranking, closingRecall);
  return { precisionCurve, averagePrecision: (ranking) => trapezoidMean(precisionCurve(ranking)) };
}

export const yolov5Area = slopedArea(() => 1);

export const protocols = {
  coco: {
    pixelMargin: 0,
    clipToImage: false,
    strictThreshold: false,
    rematch: true,
    fallBack: true,
    keepCrowds: true,
    maxDetections: 100,
    interpolateScores: false,
    precisionCurve: stepPrecision,
    averagePrecision: (ranking) => mean(stepPrecision(ranking)),
  },
  voc: {
    pixelMargin: 1,
    clipToImage: false,
    strictThreshold: false,
    rematch: true,
    fallBack: false,
    keepCrowds: false,
    maxDetections: Infinity,
    interpolateScores: false,
    precisionCurve: stepPrecision,
    averagePrecision: (ranking) => sum(precisionEnvelope(ranking)) / ranking.labels,
  },
  yolov7: {
    pixelMargin: 0,
    clipToImage: true,
    strictThreshold: true,
    rematch: false,
    fallBack: false,
    keepCrowds: false,
    maxDetections: Infinity,
    interpolateScores: true,
    ...slopedArea((recall) => recall + 0.01),
  },
} satisfies Record<string, Protocol>;

/**
 * The tool whose rules a score follows.
 * @useDeclaredType
 */
export type ProtocolName = keyof typeof protocols;
export const PROTOCOL_NAMES = Object.keys(protocols) as ProtocolName[];
