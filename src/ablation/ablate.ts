import { hasScorableBox } from '../data/dataset.js';
import { mapValues } from '../support/collections.js';
import { errorWith, FileError, messageOf } from '../support/errors.js';
import { currentHost, type Folder, hostFor, writeEach } from '../support/host.js';
import { checkVariants, withStoredDefaults } from './check-variants.js';
import { runJob } from './job.js';
import { isFailure, type JobFailure, type JobResult, type Outcome } from './job-result.js';
import { toHtml } from './report.js';
import { JobFolder, REPORT_FILES, StudyFolder } from './study-folder.js';
import { identifyStudy, splitOf } from './study-identity.js';
import {
  type AblateOptions,
  chooseSplit,
  describeJob,
  type Job,
  listJobs,
  type ScoredSplit,
  type StudyJobs,
} from './study-jobs.js';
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

/** The failures still have their errors' classes. */
type StudyWithFailures = Study & { failures: JobFailure[] };

/** `outcomes` has an entry for each job, in order. */
function report(
  { all, variants, baseline }: StudyJobs,
  split: ScoredSplit,
  outcomes: (Outcome | undefined)[],
): StudyWithFailures {
  const ended = outcomes.flatMap((outcome) => outcome ?? []);
  const results = ended.filter((outcome): outcome is JobResult => !isFailure(outcome));
  const rows = summarizeStudy(results, variants, baseline);
  const failures = ended.filter(isFailure);
  const failed = failures.map(({ variant, seed, message }) => ({ variant, seed, message }));
  const found = { rows, failed, pending: all.filter((_, index) => !outcomes[index]), scoredOn: split.name };
  const isMixed = new Set(results.map(({ formatVersion }) => formatVersion === 1)).size > 1;
  const cells = tableCells({ variants, rows, failed });
  return {
    ...found,
    failures,
    warnings: isMixed ? [MIXED_RELEASES] : [],
    markdown: toMarkdown(cells),
    csv: toStudyCsv({ variants, rows, failed }),
    latex: toLatex(cells),
    html: toHtml({ ...found, cells, baseline }),
  };
}

async function studyInMemory(jobs: StudyJobs): Promise<StudyWithFailures> {
  const split = chooseSplit(jobs);
  await checkVariants(jobs, split);
  const outcomes: Outcome[] = [];
  for (const job of jobs.all) outcomes.push(await runJob(jobs, split, job));
  return report(jobs, split, outcomes);
}

/** False if another process is at work on it. */
async function runIfFree(jobs: StudyJobs, split: ScoredSplit, folder: JobFolder, job: Job): Promise<boolean> {
  if (await folder.isFinished()) return true;
  const work = async (owned: Folder): Promise<boolean> => {
    const ours = new JobFolder(owned);
    // Another process may have finished it between the check and the claim.
    if (await ours.isFinished()) return true;
    await ours.forgetFailure();
    await ours.write(await runJob(jobs, split, job, owned.at('run')));
    return true;
  };
  return (await folder.folder.ifFree(work, jobs.trainOptions.signal)) ?? false;
}

/** Gives the jobs that it has left to other processes. */
async function runJobs(jobs: StudyJobs, split: ScoredSplit, folder: StudyFolder, list: Job[]): Promise<Job[]> {
  const taken: Job[] = [];
  for (const job of list) if (!(await runIfFree(jobs, split, folder.of(job), job))) taken.push(job);
  // One of those processes may have died while we were at work.
  return taken.length > 0 && taken.length < list.length ? runJobs(jobs, split, folder, taken) : taken;
}

/** The results are safe by now, so a file that cannot be written is only a warning. */
async function writeReports(jobs: StudyJobs, split: ScoredSplit, folder: StudyFolder): Promise<StudyWithFailures> {
  const states = async (): Promise<string> => String(await Promise.all(jobs.all.map((job) => folder.of(job).state())));
  for (;;) {
    const before = await states();
    const study = report(jobs, split, await Promise.all(jobs.all.map((job) => folder.of(job).read(job))));
    const files = mapValues(REPORT_FILES, (form) => () => study[form]);
    const warnings = await folder.root
      // A job that has ended meanwhile may have written a fuller report, which ours must not replace.
      .inTurn(async (owned) => (before === (await states()) ? writeEach(owned, files) : undefined))
      .catch((error) => [messageOf(error)]);
    if (warnings) return { ...study, warnings: [...study.warnings, ...warnings], folder: folder.root.path };
  }
}

async function studyIn(folder: StudyFolder, asked: StudyJobs): Promise<StudyWithFailures> {
  const { onlyJob, data, scoreOn } = asked;
  const shared = await folder.readShared();
  const variants = await Promise.all(asked.variants.map((name) => folder.readVariant(name)));
  const jobs = withStoredDefaults(
    asked,
    variants.map((variant) => variant?.settings),
  );
  const split = chooseSplit(jobs, shared && splitOf(shared));
  await folder.declare(await identifyStudy(jobs, split, { shared, variants }), jobs.trainOptions.signal);

  const taken = await runJobs(jobs, split, folder, onlyJob ? [onlyJob] : jobs.all);
  if (onlyJob && taken.length > 0)
    throw new FileError(`ablate: another process is at work on ${describeJob(onlyJob)}.`, {
      file: folder.of(onlyJob).folder.path,
    });
  const study = await writeReports(jobs, split, folder);
  if (!scoreOn && split.name === 'val' && hasScorableBox(data.test ?? []))
    study.warnings.push('This study began on data.val, and is still scored on it. A new folder would use data.test.');
  return study;
}

/** Throws if the one job that was asked for has failed, so that a scheduler sees it, or if every job has. */
function throwIfFailed({ onlyJob }: StudyJobs, { rows, pending }: Study, failures: JobFailure[]): void {
  const own = failures.find(({ variant, seed }) => variant === onlyJob?.variant && seed === onlyJob.seed);
  if (!own && (rows.length > 0 || pending.length > 0)) return;
  const { message, fields = { name: 'DataError' }, ...job } = own ?? failures[0];
  const subject = own ? `${describeJob(job)} failed` : `every job failed, first ${describeJob(job)}`;
  throw errorWith(fields, `ablate: ${subject}: ${message}`);
}

const newFolder = (): string => `runs/study-${new Date().toISOString().replace(/[:.]/g, '')}`;

/** Trains and scores each variant with each seed, and compares them. It skips the jobs that its folder has results for. */
export async function ablate(options: AblateOptions): Promise<Study> {
  const jobs = listJobs(options);
  const { failures, ...study } =
    jobs.folder === undefined && !currentHost()
      ? await studyInMemory(jobs)
      : await studyIn(new StudyFolder(hostFor('ablate: folder').openFolder(jobs.folder ?? newFolder())), jobs);
  for (const warning of study.warnings) console.warn(`ablate: ${warning}`);
  throwIfFailed(jobs, study, failures);
  return study;
}
