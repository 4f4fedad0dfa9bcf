// study.json                      what all variants share
// <variant>/variant.json          its layers and settings
// <variant>/seed-<n>/result.json  one job's result, beside the `run` folder of its training
import { messageOf } from '../support/errors.js';
import { checkFormatVersion } from '../support/format-version.js';
import type { Folder } from '../support/host.js';
import { firstDifference } from '../training/identity.js';
import { FORMAT_VERSION, type JobResult } from './job-result.js';
import type { Job } from './plan.js';

const STUDY_FILE = 'study.json';
const RESULT_FILE = 'result.json';

/** Any name becomes one folder's, and no two names the same. */
const folderName = (variant: string): string =>
  variant.replace(/[^\p{L}\p{N}-]/gu, (sign) => (sign === ' ' ? '_' : `%${sign.codePointAt(0)!.toString(16)}%`));

export class StudyFolder {
  constructor(readonly root: Folder) {}

  /** Records what the study is, or refuses if it is known to be something else. */
  async declare(shared: object, variants: Record<string, object>): Promise<void> {
    await this.agree(this.root, STUDY_FILE, shared);
    for (const [name, identity] of Object.entries(variants)) {
      await this.agree(this.root.at(folderName(name)), 'variant.json', { name, ...identity });
    }
  }

  of({ variant, seed }: Job): Folder {
    return this.root.at(`${folderName(variant)}/seed-${seed}`);
  }

  async hasResult(job: Job): Promise<boolean> {
    return (await this.of(job).list()).includes(RESULT_FILE);
  }

  readResult(job: Job): Promise<JobResult | undefined> {
    return readJson<JobResult>(this.of(job), RESULT_FILE);
  }

  writeResult(result: JobResult): Promise<void> {
    return this.of(result).write(RESULT_FILE, JSON.stringify(result));
  }

  private async agree(folder: Folder, name: string, identity: object): Promise<void> {
    await folder.create(name, `${JSON.stringify({ formatVersion: FORMAT_VERSION, identity }, null, 1)}\n`);
    const difference = firstDifference((await readJson<{ identity: object }>(folder, name))!.identity, identity);
    if (difference)
      throw new Error(
        `ablate: results would not be comparable with those in ${folder.path}, since ${difference}. Use another folder.`,
      );
  }
}

async function readJson<Content>(folder: Folder, name: string): Promise<Content | undefined> {
  const bytes = await folder.read(name);
  try {
    const json = bytes && JSON.parse(new TextDecoder().decode(bytes));
    if (json) checkFormatVersion('it', json.formatVersion, FORMAT_VERSION);
    return json;
  } catch (cause) {
    throw new Error(`${folder.path}/${name}: cannot be read (${messageOf(cause)}).`, { cause });
  }
}
