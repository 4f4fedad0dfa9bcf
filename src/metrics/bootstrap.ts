// Intervals for mAP and for gains in it: a bootstrap over images, and Student's t over training runs.
import { DataError, OptionError } from '../support/errors.js';
import { mean, range, variance } from '../support/numbers.js';
import { option, type OptionsOf, resolveOptions, show } from '../support/options.js';
import { Random } from '../support/random.js';
import type { MetricsAccumulator } from './accumulator.js';
import { rank, tabulate } from './class-table.js';
import { ANY_AREA, isCounted } from './match.js';
import type { ProtocolName } from './protocols.js';
import { type ImageRecord, inIdOrder } from './records.js';
import { matchSettingsOf } from './settings.js';
import { marginOfError, pValueOf } from './student-t.js';

export const bootstrapOptions = {
  // Several runs need a variance over the resamples, and so two of them.
  resamples: option
    .integer()
    .resolvedBy('1000', ({ runs }: { runs: number }) => option.integer(runs > 1 ? 2 : 1).default(1000))
    .help('How many times the images are drawn anew.'),
  level: option.between(0.5, 0.999).default(0.95).help('The confidence level of the intervals.'),
  seed: option.integer(0).default(0).help('Fixes the draws.'),
};

/** The options of `bootstrapMap` and `compareModels`. @interface */
export type BootstrapOptions = OptionsOf<typeof bootstrapOptions>;

/** A figure, with its interval. */
export interface Interval {
  /** On the images as they are. */
  value: number;
  low: number;
  high: number;
}

/** A gain, with its interval. */
export interface Difference extends Interval {
  /** Two-sided: one minus the level at which the interval would just reach zero. */
  pValue: number;
}

/** Both mAPs with their intervals, and how those were found. */
export interface Bootstrap<Figure> extends Required<BootstrapOptions> {
  protocol: ProtocolName;
  map50: Figure;
  map50To95: Figure;
}

/** mAP@0.5 and mAP@0.5:0.95 if each image counted the given number of times. */
type WeightedMap = (copies: Int32Array) => number[];

/** Matching is done once, since it never looks past one image. */
function weightedMap({ images: unordered, settings: options }: MetricsAccumulator): WeightedMap {
  const images = inIdOrder(unordered);
  const settings = { ...matchSettingsOf(options, images), areaRanges: [ANY_AREA] };
  const tables = tabulate(images, options.classes.length, settings);
  return (copies) => {
    const labels = new Int32Array(tables.length);
    images.forEach((image, index) => {
      image.labels.classIds.forEach(
        (classId, label) => (labels[classId] += isCounted(image, label, ANY_AREA) ? copies[index] : 0),
      );
    });
    const byClass = range(tables.length)
      .filter((classId) => labels[classId] > 0)
      .map((classId) =>
        settings.thresholds.map((_, threshold) => {
          const ranking = rank(tables[classId], {
            threshold,
            areaRange: 0,
            maxDetections: settings.maxDetections,
            copies,
          });
          return settings.averagePrecision({ ...ranking, labels: labels[classId] });
        }),
      );
    return [mean(byClass.map(([ap50]) => ap50)), mean(byClass.map(mean))];
  };
}

function quantile(sorted: number[], share: number): number {
  const position = share * (sorted.length - 1);
  const [below, above] = [sorted[Math.floor(position)], sorted[Math.ceil(position)]];
  return below + (above - below) * (position % 1);
}

/** One run's figure on the images as they are, and on each resample. */
interface Resampled {
  value: number;
  draws: number[];
}

/** Scores every run on the same resamples. */
function resample<Figure>(
  owner: string,
  { images, settings }: MetricsAccumulator,
  runs: WeightedMap[],
  options: BootstrapOptions,
  describe: (runs: Resampled[], level: number) => Figure,
): Bootstrap<Figure> {
  const { resamples, level, seed } = resolveOptions(owner, options, bootstrapOptions, { runs: runs.length });
  const random = new Random(seed);
  const draws = range(resamples).map(() => {
    const copies = new Int32Array(images.length);
    for (let draw = 0; draw < images.length; draw++) copies[random.index(images.length)]++;
    return runs.map((run) => run(copies));
  });
  const values = runs.map((run) => run(new Int32Array(images.length).fill(1)));
  const [map50, map50To95] = [0, 1].map((figure) =>
    describe(
      values.map((own, run) => ({ value: own[figure], draws: draws.map((draw) => draw[run][figure]) })),
      level,
    ),
  );
  return { protocol: settings.protocol, resamples, level, seed, map50, map50To95 };
}

function percentileInterval({ value, draws }: Resampled, level: number): Interval {
  const sorted = draws.toSorted((a, b) => a - b);
  return { value, low: quantile(sorted, (1 - level) / 2), high: quantile(sorted, (1 + level) / 2) };
}

/** A confidence interval for mAP. */
export function bootstrapMap(results: MetricsAccumulator, options: BootstrapOptions = {}): Bootstrap<Interval> {
  return resample('bootstrapMap', results, [weightedMap(results)], options, ([run], level) =>
    percentileInterval(run, level),
  );
}

const fingerprint = (image: ImageRecord | undefined): string =>
  String([image?.id, image?.labels.classIds, image?.labels.coordinates, image?.labels.flags]);

function checkComparable(baseline: MetricsAccumulator, candidate: MetricsAccumulator): void {
  const [ours, theirs] = [baseline, candidate].map(({ images }) => inIdOrder(images));
  const differing = range(Math.max(ours.length, theirs.length)).find(
    (index) => fingerprint(ours[index]) !== fingerprint(theirs[index]),
  );
  if (differing !== undefined) {
    const name = show((ours[differing] ?? theirs[differing]).id ?? differing);
    throw new DataError(
      `compareModels: both models need the same images and labels, but they differ at image ${name}.`,
    );
  }
  for (const key of ['classes', 'protocol', 'maxDetectionsPerClass', 'vocPlusOne', 'v5Metric'] as const) {
    if (show(baseline.settings[key]) !== show(candidate.settings[key]))
      throw new OptionError(`compareModels: both models need the same ${key}.`);
  }
}

function gainOver(baseline: MetricsAccumulator, candidate: MetricsAccumulator): WeightedMap {
  const [before, after] = [baseline, candidate].map(weightedMap);
  return (copies) => {
    const base = before(copies);
    return after(copies).map((value, figure) => value - base[figure]);
  };
}

function gainOfOnePair(gain: Resampled, level: number): Difference {
  const { draws } = gain;
  const rarer = Math.min(draws.filter((draw) => draw <= 0).length, draws.filter((draw) => draw >= 0).length);
  return { ...percentileInterval(gain, level), pValue: Math.min(1, (2 * (rarer + 1)) / (draws.length + 1)) };
}

/** Uses Student's t, since runs are too few to resample: with three, a bootstrap covers the truth at most 3 times in 4. */
function meanGain(gains: Resampled[], images: number, level: number): Difference {
  const runs = gains.length;
  const values = gains.map(({ value }) => value);
  const meanDraws = gains[0].draws.map((_, draw) => mean(gains.map(({ draws }) => draws[draw])));
  // The variance between runs already includes each run's own sampling noise. It lacks the noise that all runs share
  // by using one test set, which is the mean covariance of two runs over the resamples.
  const shared = (runs * variance(meanDraws) - mean(gains.map(({ draws }) => variance(draws)))) / (runs - 1);
  const components = [
    { variance: variance(values) / runs, degrees: runs - 1 },
    { variance: Math.max(0, shared), degrees: Math.max(1, images - 1) },
  ];
  const [value, margin] = [mean(values), marginOfError(components, level)];
  return { value, low: value - margin, high: value + margin, pValue: pValueOf(value, components) };
}

/**
 * The candidate's gain in mAP over the baseline. Both are scored on each resample, so the noise that they share
 * cancels. With one run of each, the interval holds the noise of the test set alone. Two longer lists are paired runs,
 * such as one for each seed: the gain is their mean, and its interval also holds the noise between runs.
 */
export function compareModels(
  baseline: MetricsAccumulator | readonly MetricsAccumulator[],
  candidate: MetricsAccumulator | readonly MetricsAccumulator[],
  options: BootstrapOptions = {},
): Bootstrap<Difference> {
  const [before, after] = [[baseline].flat(), [candidate].flat()];
  if (before.length === 0 || before.length !== after.length)
    throw new OptionError(
      `compareModels: the runs must come in pairs, but there are ${before.length} and ${after.length}.`,
    );
  for (const run of [...before.slice(1), ...after]) checkComparable(before[0], run);

  const gains = before.map((run, index) => gainOver(run, after[index]));
  return resample('compareModels', before[0], gains, options, (runs, level) =>
    runs.length === 1 ? gainOfOnePair(runs[0], level) : meanGain(runs, before[0].images.length, level),
  );
}
