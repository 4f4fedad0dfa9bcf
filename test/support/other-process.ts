import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { onTestFinished } from 'vitest';
import { root } from './needs.js';

/** Starts an ES module in a new Node process, which is killed when the test ends. `line` gives the next that it prints. */
export function startProcess(source) {
  const child = spawn(process.execPath, ['--import', './scripts/typescript.js', '--input-type=module', '-e', source], {
    cwd: root,
    stdio: ['pipe', 'pipe', 'ignore'],
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  return { child, exited: once(child, 'exit'), line: async () => (await lines.next()).value };
}

/** Changes what a folder's claim says of its owner, and moves its last heartbeat back. */
export function editClaim(folder, changes, minutesAgo = 0) {
  const file = join(folder, '.claim', readdirSync(join(folder, '.claim'))[0], 'owner.json');
  writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, 'utf8')), ...changes }));
  const time = new Date(Date.now() - minutesAgo * 60_000);
  utimesSync(file, time, time);
}
