import type { LearningSettings } from '../config/settings.js';
import { ADAM_BETA2, type StepRates } from './update-rules.js';

const SGD_WARM_UP = { biasRate: 0.1, momentum: 0.8 };

/** The moving average's decay after some updates. */
const emaRamps = {
  proportional: (updates: number, limit: number) => Math.min(limit, updates / (updates + 20)),
  exponential: (updates: number, limit: number) => limit * (1 - Math.exp(-updates / 2000)),
};

export interface PlannedStep {
  rates: StepRates;
  /** False while gradients only accumulate. */
  updates: boolean;
}

/** Every step of a run, in order: a cosine from epoch to epoch, reached by a linear warm-up from step to step. */
export function* planSteps(settings: LearningSettings, stepsPerEpoch: number): Generator<PlannedStep, undefined> {
  const { epochs, learningRate, finalRateFactor, momentum, warmupEpochs, accumulation } = settings;
  const start = settings.optimizer === 'sgd' ? SGD_WARM_UP : { biasRate: 0, momentum };
  const steps = epochs * stepsPerEpoch;
  let update = 1;
  let lastUpdateStep = 0;
  for (let step = 1; step <= steps; step++) {
    const progress = Math.floor((step - 1) / stepsPerEpoch) / epochs;
    const rate = learningRate * (1 + ((finalRateFactor - 1) * (1 - Math.cos(Math.PI * progress))) / 2);
    const warmth = Math.min(1, step / (warmupEpochs * stepsPerEpoch));
    const warm = (from: number, to: number): number => from + (to - from) * warmth;

    const updates = step - lastUpdateStep >= Math.round(warm(1, accumulation)) || step === steps;
    const rates = {
      rate: warm(0, rate),
      biasRate: warm(start.biasRate, rate),
      momentum: warm(Math.min(start.momentum, momentum), momentum),
      meanCorrection: 1 / (1 - momentum ** update),
      squareCorrection: 1 / (1 - ADAM_BETA2 ** update),
      averageShare: 1 - emaRamps[settings.emaRamp](update, settings.emaDecay),
    };
    yield { rates, updates };
    if (updates) [update, lastUpdateStep] = [update + 1, step];
  }
}
