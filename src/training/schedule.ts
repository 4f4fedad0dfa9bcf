import { ADAM_BETA2, type StepRates } from './optimizer.js';
import type { TrainSettings } from './settings.js';

const SGD_WARM_UP = { biasRate: 0.1, momentum: 0.8 };

type ScheduleSettings = Pick<
  TrainSettings,
  'optimizer' | 'epochs' | 'learningRate' | 'finalRateFactor' | 'momentum' | 'warmupEpochs' | 'emaDecay'
>;

/** A cosine from epoch to epoch, reached by a linear warm-up from step to step. `step` counts from 0. */
export function ratesAt(step: number, stepsPerEpoch: number, settings: ScheduleSettings): StepRates {
  const { epochs, learningRate, finalRateFactor, momentum, warmupEpochs, emaDecay } = settings;
  const progress = Math.floor(step / stepsPerEpoch) / epochs;
  const rate = learningRate * (1 + ((finalRateFactor - 1) * (1 - Math.cos(Math.PI * progress))) / 2);

  const updates = step + 1;
  const warmth = Math.min(1, updates / (warmupEpochs * stepsPerEpoch));
  const warm = (from: number, to: number): number => from + (to - from) * warmth;
  const start = settings.optimizer === 'sgd' ? SGD_WARM_UP : { biasRate: 0, momentum };
  return {
    rate: warm(0, rate),
    biasRate: warm(start.biasRate, rate),
    momentum: warm(Math.min(start.momentum, momentum), momentum),
    meanCorrection: 1 / (1 - momentum ** updates),
    squareCorrection: 1 / (1 - ADAM_BETA2 ** updates),
    averageShare: 1 - emaDecay * (1 - Math.exp(-updates / 2000)),
  };
}
