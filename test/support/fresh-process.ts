import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { root } from './needs.js';

/** Runs an ES module in a new Node process, and returns the JSON that it prints. */
export async function inFreshProcess(source) {
  const { stdout } = await promisify(execFile)(
    process.execPath,
    ['--import', './scripts/typescript.js', '--input-type=module', '-e', source],
    { cwd: root },
  );
  return JSON.parse(stdout);
}
