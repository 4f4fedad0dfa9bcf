import type * as tf from '@tensorflow/tfjs';
import { hasScorableBox, type Sample } from '../data/dataset.js';
import { PROTOCOL_NAMES, type ProtocolName } from '../metrics/protocols.js';
import { createModel } from '../models/create-model.js';
import { checkShared, onTopOf } from '../models/idle-options.js';
import type { ModelSpec, Variant } from '../models/spec.js';
import { range } from '../support/numbers.js';
import { option, readSome, Rule } from '../support/options.js';
import type { TrainOptions } from '../training/config/options.js';
import type { TrainingData } from '../training/loop/run.js';

/** Builds a new model for each job, from the study's `model` with the job's classes and seed. */
export type ModelFactory = (spec: ModelSpec & { seed: number }) => tf.LayersModel | Promise<tf.LayersModel>;

/** One training run of a study. */
export interface Job {
  variant: string;
  seed: number;
}

interface StudyOptions {
  variants: Record<string, Variant | ModelFactory>;
  data: TrainingData & { classes: readonly string[]; test?: readonly Sample[] };
  /** The seeds, or how many, counting from 1. Default 3. */
  seeds?: number | readonly number[];
  /** What the variants' specs share, such as `{ width: 0.25 }`. */
  model?: Variant;
  /** The variant that the others are compared with. Default: the first. */
  baseline?: string;
  /** The split that the table reports. Default: the one that the study began with, else 'test' if it has labels. */
  scoreOn?: 'val' | 'test';
  /** Default 'coco'. */
  protocol?: ProtocolName;
  /** Where jobs and reports are kept. Default: a new folder in `runs`, or in a browser none. */
  folder?: string;
  /** Runs only this job, and throws unless it finishes. They count from 0, through each seed's variants in turn. */
  job?: number;
  /** Called as each job starts. */
  onJob?: (job: Job) => unknown;
}

/** The options of `train` apply to every job. */
export interface AblateOptions extends StudyOptions, Omit<TrainOptions, 'seed' | 'folder' | 'resume'> {}

export interface Plan extends Required<Pick<StudyOptions, 'data' | 'baseline' | 'protocol' | 'onJob'>> {
  variants: string[];
  seeds: number[];
  jobs: Job[];
  /** The one job that this call is to run, if not all. */
  onlyJob?: Job;
  folder?: string;
  scoreOn?: ScoredSplit['name'];
  trainOptions: TrainOptions;
  build(variant: string, seed: number): Promise<tf.LayersModel>;
  /** Whether building it calls the user's code, which may draw other weights each time. */
  hasOwnCode(variant: string): boolean;
}

export interface ScoredSplit {
  name: 'val' | 'test';
  samples: readonly Sample[];
}

/** The validation split chooses the epoch, so its scores are a little high. But a study must keep to one split. */
export function chooseSplit({ data, scoreOn }: Plan, begunWith?: ScoredSplit['name']): ScoredSplit {
  const name = scoreOn ?? begunWith ?? (hasScorableBox(data.test ?? []) ? 'test' : 'val');
  const samples = data[name];
  if (!samples?.length) throw new Error(`ablate: data.${name} has no samples to score.`);
  if (!hasScorableBox(samples)) throw new Error(`ablate: data.${name} has no labelled boxes to score.`);
  return { name, samples };
}

export const describeJob = ({ variant, seed }: Job): string => `${variant} with seed ${seed}`;

export function planStudy(options: AblateOptions): Plan {
  const variants = Object.keys(options.variants ?? {});
  const hasNames = new Rule<StudyOptions['variants']>(
    'an object of named specs',
    (value) => !Array.isArray(value) && variants.length > 0 && !variants.includes(''),
  );
  const rules = {
    variants: hasNames,
    data: new Rule<StudyOptions['data']>('{ classes, train, val }', (value) => Array.isArray(Object(value).classes)),
    seeds: option
      .integer()
      .or(option.list(option.integer(0)))
      .default(3),
    model: option.object<Variant>().default({}),
    baseline: option.oneOf(variants).default(variants[0]),
    scoreOn: option.oneOf(['val', 'test']).optional(),
    protocol: option.oneOf(PROTOCOL_NAMES).default('coco'),
    folder: option.string().optional(),
    job: option.integer(0).optional(),
    onJob: option.function<(job: Job) => unknown>().default(() => {}),
  };
  type Unset = 'folder' | 'job' | 'scoreOn';
  const study = readSome<Required<Omit<StudyOptions, Unset>> & { [Key in Unset]: StudyOptions[Key] }>(
    'ablate',
    options,
    rules,
  );
  checkShared('ablate', study.model, Object.values(study.variants));
  const { data, job, folder } = study;
  const trainOptions: TrainOptions = Object.fromEntries(Object.entries(options).filter(([key]) => !(key in rules)));
  if ('seed' in trainOptions || 'resume' in trainOptions)
    throw new Error(
      'ablate: give `seeds` in place of `seed`, and no `resume`: a study always goes on where it stopped.',
    );

  const seeds =
    typeof study.seeds === 'number' ? range(study.seeds).map((index) => index + 1) : [...new Set(study.seeds)];
  const jobs = seeds.flatMap((seed) => variants.map((variant) => ({ variant, seed })));
  if (job !== undefined && folder === undefined) throw new Error('ablate: job needs a folder that the jobs share.');
  if (job !== undefined && job >= jobs.length)
    throw new Error(`ablate: job must be from 0 to ${jobs.length - 1}, but is ${job}.`);

  async function build(name: string, seed: number): Promise<tf.LayersModel> {
    const variant = study.variants[name];
    const own = { classes: data.classes, seed };
    return typeof variant === 'function'
      ? variant({ ...study.model, ...own })
      : createModel({ ...onTopOf(study.model, variant), ...own });
  }
  const hasOwnCode = (name: string): boolean =>
    [study.variants[name], ...Object.values({ ...study.model, ...study.variants[name] })].some(
      (part) => typeof part === 'function',
    );
  return {
    ...study,
    variants,
    seeds,
    jobs,
    onlyJob: job === undefined ? undefined : jobs[job],
    trainOptions,
    build,
    hasOwnCode,
  };
}
