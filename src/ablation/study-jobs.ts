import type * as tf from '@tensorflow/tfjs';
import { hasScorableBox, type Sample } from '../data/dataset.js';
import { PROTOCOL_NAMES } from '../metrics/protocols.js';
import { createModel } from '../models/create-model.js';
import { checkShared, onTopOf } from '../models/idle-options.js';
import { readMetadata } from '../models/metadata.js';
import type { ModelSpec, Variant } from '../models/spec.js';
import { getOrInsert } from '../support/collections.js';
import { DataError, OptionError } from '../support/errors.js';
import { currentHost } from '../support/host.js';
import { range } from '../support/numbers.js';
import { option, type OptionsOf, resolveOptions, Rule, type SettingsOf } from '../support/options.js';
import type { TrainOptions } from '../training/config/options.js';
import type { TrainingData } from '../training/loop/run.js';
import { startFrom } from '../weights/from-pretrained.js';
import { loadModel, type ModelSource } from '../weights/load-model.js';
import { snapshotOf } from '../weights/save-model.js';

/** Builds a new model for each job, from the study's `model` with the job's classes and seed. */
export type ModelFactory = (spec: ModelSpec & { seed: number }) => tf.LayersModel | Promise<tf.LayersModel>;

/** One training run of a study. */
export interface Job {
  variant: string;
  seed: number;
}

/** A spec without its classes. With `from`, it states changes to that file, as `fromPretrained` takes them. */
export type StudyVariant = Variant & { from?: ModelSource };

/** @inline */
type Variants = Record<string, StudyVariant | ModelFactory>;
/** @inline */
type StudyData = TrainingData & { classes: readonly string[]; test?: readonly Sample[] };

function isNamed(value: unknown): boolean {
  const names = Object.keys(value ?? {});
  return !Array.isArray(value) && names.length > 0 && !names.includes('');
}

export const studyOptions = {
  variants: new Rule<Variants>('an object of named specs', isNamed, { kind: 'object' }).help(
    'The models to compare, by name. Each is a spec, which may name a pretrained file under `from`, or a function that builds one.',
  ),
  data: new Rule<StudyData>('{ classes, train, val }', (value) => Array.isArray(Object(value).classes)).help(
    'The dataset that all jobs share.',
  ),
  seeds: option
    .integer()
    .or(option.list(option.integer(0)))
    .default(3)
    .help('The seeds, or how many, counting from 1.'),
  model: option.object<Variant>().default({}).help("What the variants' specs share, such as `{ width: 0.25 }`."),
  baseline: option
    .string()
    .resolvedBy('the first variant', ({ variants }: { variants: Variants }) => {
      const names = Object.keys(variants);
      return option.oneOf(names).default(names[0]);
    })
    .help('The variant that the others are compared with.'),
  scoreOn: option
    .oneOf(['val', 'test'])
    .optional()
    .help(
      "The split that the table reports. If left out, it is the one that the study began with, else 'test' if that has labels.",
    ),
  protocol: option.oneOf(PROTOCOL_NAMES).default('coco').help('The tool whose rules the scores follow.'),
  folder: option
    .string()
    .optional()
    .help('Where jobs and reports are kept. If left out, it is a new folder in `runs`, or in a browser none.'),
  job: option
    .integer(0)
    .optional()
    .help(
      "Runs only this job, and throws unless it finishes. Jobs count from 0, through each seed's variants in turn.",
    ),
  onJob: option.function<(job: Job) => unknown>().optional().help('Called as each job starts.'),
};

/** The options of `ablate`. Those of `train` apply to every job. @interface */
export type AblateOptions = OptionsOf<typeof studyOptions> &
  Omit<TrainOptions, 'seed' | 'folder' | 'resume' | 'protocol'>;

/** A study's jobs, and all that running them needs. */
export interface StudyJobs extends Omit<SettingsOf<typeof studyOptions>, 'variants' | 'seeds'> {
  variants: string[];
  seeds: number[];
  all: Job[];
  /** The one job that this call is to run, if not all. */
  onlyJob?: Job;
  trainOptions: TrainOptions;
  build(variant: string, seed: number): Promise<tf.LayersModel>;
  /** Whether building it calls the user's code, which may draw other weights each time. */
  hasOwnCode(variant: string): boolean;
}

export interface ScoredSplit {
  name: 'val' | 'test';
  samples: readonly Sample[];
}

/** Prefers the test split, since validation chooses the epoch and so scores a little high. A study never changes split. */
export function chooseSplit({ data, scoreOn }: StudyJobs, begunWith?: ScoredSplit['name']): ScoredSplit {
  const name = scoreOn ?? begunWith ?? (hasScorableBox(data.test ?? []) ? 'test' : 'val');
  const samples = data[name];
  if (!samples?.length) throw new DataError(`ablate: data.${name} has no samples to score.`);
  if (!hasScorableBox(samples)) throw new DataError(`ablate: data.${name} has no labelled boxes to score.`);
  return { name, samples };
}

export const describeJob = ({ variant, seed }: Job): string => `${variant} with seed ${seed}`;

export function listJobs(options: AblateOptions): StudyJobs {
  const study = resolveOptions('ablate', options, studyOptions, {}, Object.keys(options));
  const variants = Object.keys(study.variants);
  // What has something to act on in a file is not known before it is read.
  if (!Object.values(study.variants).some((variant) => Object(variant).from != null))
    checkShared('ablate', study.model, Object.values(study.variants));
  const { data, job, folder } = study;
  const trainOptions: TrainOptions = Object.fromEntries(
    Object.entries(options).filter(([key]) => !(key in studyOptions)),
  );
  if ('seed' in trainOptions || 'resume' in trainOptions)
    throw new OptionError(
      'ablate: give `seeds` in place of `seed`, and no `resume`: a study always goes on where it stopped.',
    );

  const seeds =
    typeof study.seeds === 'number' ? range(study.seeds).map((index) => index + 1) : [...new Set(study.seeds)];
  const jobs = seeds.flatMap((seed) => variants.map((variant) => ({ variant, seed })));
  if (job !== undefined && folder === undefined)
    throw new OptionError('ablate: job needs a folder that the jobs share.');
  if (job !== undefined && job >= jobs.length)
    throw new OptionError(`ablate: job must be from 0 to ${jobs.length - 1}, but is ${job}.`);

  // Each file is read once, so that all jobs start from the weights that the study has recorded.
  const files = new Map<ModelSource, Promise<Uint8Array>>();
  const read = (from: ModelSource): Promise<Uint8Array> =>
    getOrInsert(files, from, () => currentHost()?.readModel(from) ?? snapshotOf(loadModel(from)));

  async function build(name: string, seed: number): Promise<tf.LayersModel> {
    const variant = study.variants[name];
    const own = { classes: data.classes, seed };
    if (typeof variant === 'function') return variant({ ...study.model, ...own });
    const { from, ...changes } = variant;
    if (from == null) return createModel({ ...onTopOf(study.model, changes), ...own });
    const source = await loadModel(await read(from));
    const { base } = (readMetadata(source).spec ?? {}) as Variant;
    const spec = { ...onTopOf({ base, ...study.model }, changes), ...own };
    return startFrom(async () => source, spec, { onReport() {} });
  }
  const hasOwnCode = (name: string): boolean =>
    [study.variants[name], ...Object.values({ ...study.model, ...study.variants[name] })].some(
      (part) => typeof part === 'function',
    );
  return {
    ...study,
    variants,
    seeds,
    all: jobs,
    onlyJob: job === undefined ? undefined : jobs[job],
    trainOptions,
    build,
    hasOwnCode,
  };
}
