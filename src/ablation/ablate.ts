import { hasScorableBox } from '../data/dataset.js';
import { mapValues } from '../support/collections.js';
import { messageOf } from '../support/errors.js';
import { currentHost, type Folder, hostFor, writeEach } from '../support/host.js';
import { checkVariants, withStoredSizes } from './check-variants.js';
import { runJob } from './job.js';
import { isFailure, type JobResult, type Outcome } from './job-result.js';
import {
  type AblateOptions,
  chooseSplit,
  describeJob,
  type Job,
  type Plan,
  planStudy,
  type ScoredSplit,
} from './plan.js';
import { toHtml } from './report.js';
import { JobFolder, REPORT_FILES, StudyFolder } from './study-folder.js';
import { identifyStudy, splitOf } from './study-identity.js';
import { type StudyRow, summarizeStudy } from './summary.js';
import { tableCells, toLatex, toMarkdown, toStudyCsv } from './tables.js';

/** What `ablate` gives: its rows, and their table in four forms. */
export interface Study {
  /** One for each variant that has a result. */
  rows: StudyRow[];
  /** The jobs that ended in an error, as when they diverged. The table names them, and the next call tries them again. */
  failed: (Job & { message: string })[];
  /** The jobs that have not ended yet, because they are left to other processes. */
  pending: Job[];
  /** The split that the scores are of. */
  scoredOn: 'val' | 'test';
  /** Such as that a report could not be written. They are printed too. */
  warnings: string[];
  folder?: string;
  markdown: string;
  csv: string;
  latex: string;
  html: string;
}

const MIXED_RELEASES =
  'Some results are from the first release, whose boxes could be half an input pixel off. To score such a job again ' +
  'from its checkpoint, delete its result.json.';

/** `outcomes` has a place for each of the plan's jobs. */
function report({ jobs, variants, baseline }: Plan, split: ScoredSplit, outcomes: (Outcome | undefined)[]): Study {
  const ended = outcomes.flatMap((outcome) => outcome ?? []);
  const results = ended.filter((outcome): outcome is JobResult => !isFailure(outcome));
  const rows = summarizeStudy(results, variants, baseline);
  const failed = ended.filter(isFailure).map(({ variant, seed, message }) => ({ variant, seed, message }));
  const found = { rows, failed, pending: jobs.filter((_, index) => !outcomes[index]), scoredOn: split.name };
  const isMixed = new Set(results.map(({ formatVersion }) => formatVersion === 1)).size > 1;
  const cells = tableCells({ variants, rows, failed });
  return {
    ...found,
    warnings: isMixed ? [MIXED_RELEASES] : [],
    markdown: toMarkdown(cells),
    csv: toStudyCsv({ variants, rows, failed }),
    latex: toLatex(cells),
    html: toHtml({ ...found, cells, baseline }),
  };
}

async function studyInMemory(plan: Plan): Promise<Study> {
  const split = chooseSplit(plan);
  await checkVariants(plan, split);
  const outcomes: Outcome[] = [];
  for (const job of plan.jobs) outcomes.push(await runJob(plan, split, job));
  return report(plan, split, outcomes);
}

/** False if another process is at work on it. */
async function runIfFree(plan: Plan, split: ScoredSplit, folder: JobFolder, job: Job): Promise<boolean> {
  if (await folder.isFinished()) return true;
  const work = async (owned: Folder): Promise<boolean> => {
    const ours = new JobFolder(owned);
    // Another process may have finished it between the look and the claim.
    if (await ours.isFinished()) return true;
    await ours.forgetFailure();
    await ours.write(await runJob(plan, split, job, owned.at('run')));
    return true;
  };
  return (await folder.folder.ifFree(work, plan.trainOptions.signal)) ?? false;
}

/** Gives the jobs that it has left to other processes. */
async function runJobs(plan: Plan, split: ScoredSplit, folder: StudyFolder, jobs: Job[]): Promise<Job[]> {
  const taken: Job[] = [];
  for (const job of jobs) if (!(await runIfFree(plan, split, folder.of(job), job))) taken.push(job);
  // One of those processes may have died while we were at work.
  return taken.length > 0 && taken.length < jobs.length ? runJobs(plan, split, folder, taken) : taken;
}

/** The results are safe by now, so a file that cannot be written is only a warning. */
async function writeReports(plan: Plan, split: ScoredSplit, folder: StudyFolder): Promise<Study> {
  const states = async (): Promise<string> => String(await Promise.all(plan.jobs.map((job) => folder.of(job).state())));
  for (;;) {
    const before = await states();
    const study = report(plan, split, await Promise.all(plan.jobs.map((job) => folder.of(job).read(job))));
    const files = mapValues(REPORT_FILES, (form) => () => study[form]);
    const warnings = await folder.root
      // A job that has ended meanwhile may have written a fuller report, which ours must not replace.
      .inTurn(async (owned) => (before === (await states()) ? writeEach(owned, files) : undefined))
      .catch((error) => [messageOf(error)]);
    if (warnings) return { ...study, warnings: [...study.warnings, ...warnings], folder: folder.root.path };
  }
}

async function studyIn(folder: StudyFolder, asked: Plan): Promise<Study> {
  const { onlyJob, data, scoreOn } = asked;
  const shared = await folder.readShared();
  const variants = await Promise.all(asked.variants.map((name) => folder.readVariant(name)));
  const plan = withStoredSizes(
    asked,
    variants.map((variant) => variant?.settings.imageSize),
  );
  const split = chooseSplit(plan, shared && splitOf(shared));
  await folder.declare(await identifyStudy(plan, split, { shared, variants }), plan.trainOptions.signal);

  const taken = await runJobs(plan, split, folder, onlyJob ? [onlyJob] : plan.jobs);
  if (onlyJob && taken.length > 0) throw new Error(`ablate: another process is at work on ${describeJob(onlyJob)}.`);
  const study = await writeReports(plan, split, folder);
  if (!scoreOn && split.name === 'val' && hasScorableBox(data.test ?? []))
    study.warnings.push('This study began on data.val, and is still scored on it. A new folder would use data.test.');
  return study;
}

/** A scheduler sees only whether its task failed, and a table of nothing but failures is no result. */
function throwIfFruitless({ onlyJob }: Plan, { rows, failed, pending }: Study): void {
  const own = failed.find(({ variant, seed }) => variant === onlyJob?.variant && seed === onlyJob.seed);
  if (own) throw new Error(`ablate: ${describeJob(own)} failed: ${own.message}`);
  if (rows.length === 0 && pending.length === 0)
    throw new Error(`ablate: every job failed, first ${describeJob(failed[0])}: ${failed[0].message}`);
}

const newFolder = (): string => `runs/study-${new Date().toISOString().replace(/[:.]/g, '')}`;

/** Trains and scores each variant with each seed, and compares them. It skips the jobs that its folder has results for. */
export async function ablate(options: AblateOptions): Promise<Study> {
  const plan = planStudy(options);
  const study =
    plan.folder === undefined && !currentHost()
      ? await studyInMemory(plan)
      : await studyIn(new StudyFolder(hostFor('ablate: folder').openFolder(plan.folder ?? newFolder())), plan);
  for (const warning of study.warnings) console.warn(`ablate: ${warning}`);
  throwIfFruitless(plan, study);
  return study;
}
