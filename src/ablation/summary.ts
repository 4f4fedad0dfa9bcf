import { compareModels, type Difference } from '../metrics/bootstrap.js';
import type { Metrics } from '../metrics/summarize.js';
import { groupBy } from '../support/collections.js';
import { mean, sum, variance } from '../support/numbers.js';
import type { EpochReport } from '../training/loop/reports.js';
import { accumulatorOf, type JobFailure, type JobResult } from './job-result.js';

/** A figure over several seeds. */
export interface Spread {
  mean: number;
  /** The sample standard deviation over seeds. Absent for one seed. */
  deviation?: number;
}

const SCORES = ['precision', 'recall', 'f1', 'map50', 'map50To95'] as const;

/** One variant's costs and scores. */
export interface StudyRow extends Record<(typeof SCORES)[number] | 'trainingSeconds' | 'framesPerSecond', Spread> {
  variant: string;
  modules: string[];
  params: number;
  /** Twice the multiply-accumulates, at the training size. */
  gflops: number;
  /** Of the saved model, in float16. */
  fileMegabytes: number;
  runs: {
    seed: number;
    backend: string;
    bestEpoch: number;
    history: EpochReport[];
    metrics: Metrics;
    warnings: string[];
  }[];
  /** The gain over the baseline, for the seeds that both have finished. With two or more, it has a 95% interval. */
  gain?: Record<'map50' | 'map50To95', Pick<Difference, 'value'> & Partial<Difference>>;
}

/** What a study's table shows. */
export interface StudyTable {
  /** In order, whether or not they have a row. */
  variants: readonly string[];
  rows: readonly StudyRow[];
  failed: readonly JobFailure[];
}

function spread(values: number[]): Spread {
  return { mean: mean(values), ...(values.length > 1 && { deviation: Math.sqrt(variance(values)) }) };
}

function gainOver(baseline: JobResult[], own: JobResult[]): StudyRow['gain'] {
  const pairs = own.flatMap((result) =>
    baseline.filter(({ seed }) => seed === result.seed).map((base) => [base, result]),
  );
  if (pairs.length === 0) return undefined;
  const [before, after] = [0, 1].map((side) => pairs.map((pair) => accumulatorOf(pair[side])));
  if (pairs.length === 1) {
    // One seed says nothing of the noise between seeds, and an interval without that noise would be too narrow.
    const [base, run] = [before[0].compute(), after[0].compute()];
    return { map50: { value: run.map50 - base.map50 }, map50To95: { value: run.map50To95 - base.map50To95 } };
  }
  const { map50, map50To95 } = compareModels(before, after);
  return { map50, map50To95 };
}

/** One row for each of `variants` that has a result. */
export function summarizeStudy(
  results: readonly JobResult[],
  variants: readonly string[],
  baseline: string,
): StudyRow[] {
  const byVariant = groupBy(results, ({ variant }) => variant);
  return variants
    .filter((variant) => byVariant.has(variant))
    .map((variant) => {
      const own = byVariant.get(variant)!;
      const runs = own.map((result) => {
        const { seed, backend, bestEpoch, history, warnings } = result;
        return { seed, backend, bestEpoch, history, warnings, metrics: accumulatorOf(result).compute() };
      });
      const scores = SCORES.map((score) => [score, spread(runs.map(({ metrics }) => metrics[score]))]);
      return {
        variant,
        modules: own[0].modules,
        params: own[0].params,
        gflops: (2 * own[0].macs) / 1e9,
        fileMegabytes: own[0].fileBytes / 1e6,
        trainingSeconds: spread(own.map(({ history }) => sum(history.map(({ seconds }) => seconds)))),
        framesPerSecond: spread(own.map((result) => result.framesPerSecond)),
        ...(Object.fromEntries(scores) as Record<(typeof SCORES)[number], Spread>),
        runs,
        gain: variant === baseline ? undefined : gainOver(byVariant.get(baseline) ?? [], own),
      };
    });
}
