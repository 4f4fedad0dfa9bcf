import { once } from 'node:events';
import { cpSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { expect, onTestFinished, test, vi } from 'vitest';
import { DiskFolder } from '../../src/node/disk-folder.js';
import { filesIn, temporaryFolder } from '../support/folders.js';
import { inFreshProcess } from '../support/fresh-process.js';
import { root } from '../support/needs.js';
import { editClaim, startProcess } from '../support/other-process.js';

const isFree = async (folder) => (await new DiskFolder(folder).ifFree(async () => true)) === true;

/** A process that owns the folder. Told to go on, it tries to change it, and prints how that went. */
async function owner(folder, meanwhile = "await new Promise((resolve) => process.stdin.once('data', resolve));") {
  const started = startProcess(`
    import { writeSync } from 'node:fs';
    import { DiskFolder } from './src/node/disk-folder.ts';
    await new DiskFolder(${JSON.stringify(folder)}).ifFree(async (owned) => {
      writeSync(1, 'owned\\n');
      ${meanwhile}
      const changes = [owned.write('file', 'stale'), owned.at('new').write('file', 'stale'), owned.remove('file')];
      console.log(JSON.stringify((await Promise.allSettled(changes)).map(({ reason }) => reason?.message)));
    });
    console.log('released');`);
  expect(await started.line()).toBe('owned');
  return started;
}

test('writers take turns, and leave nothing of their claims', async () => {
  const folder = temporaryFolder({ count: '0' });
  const addOne = () =>
    new DiskFolder(folder).inTurn(async (owned) => {
      await owned.write('count', String(Number(await owned.read('count')) + 1));
    });
  await Promise.all(Array.from({ length: 8 }, addOne));
  expect(filesIn(folder)).toEqual({ count: '8' });
  expect(readdirSync(folder)).toEqual(['count']);
});

test('a suspended process keeps its claim, and of those who find it killed, one takes over', async () => {
  const folder = temporaryFolder();
  const { child, exited } = await owner(folder);
  child.kill('SIGSTOP');
  editClaim(folder, {}, 11);
  expect(await isFree(folder)).toBe(false);

  child.kill('SIGKILL');
  await exited;
  let refused = 0;
  const rush = async () => {
    const work = () => vi.waitUntil(() => refused === 3, 60_000);
    if (!(await new DiskFolder(folder).ifFree(work))) refused++;
  };
  await Promise.all([rush(), rush(), rush(), rush()]);
  expect([refused, readdirSync(folder)]).toEqual([3, []]);
});

test('a process that has lost its claim changes nothing more', async () => {
  const folder = temporaryFolder();
  const { child, line } = await owner(folder);
  child.kill('SIGSTOP');
  editClaim(folder, { machine: 'elsewhere' }, 11);
  await new DiskFolder(folder).ifFree(async (owned) => {
    await owned.write('file', 'fresh');
    child.kill('SIGCONT');
    child.stdin.write('go');
    expect(JSON.parse(await line())).toEqual(Array(3).fill(expect.stringMatching(/the claim on it is lost/)));
    expect(await line()).toBe('released');
    expect(await isFree(folder)).toBe(false);
  });
  expect([readdirSync(folder), filesIn(folder)]).toEqual([['file'], { file: 'fresh' }]);
});

test("another machine's claim holds while its owner is blocked in a step, whatever its clock or pid", async () => {
  const folder = temporaryFolder();
  await owner(folder, 'Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);');
  // As in a container that has our host name, where the pid means nothing to us.
  editClaim(folder, { machine: 'elsewhere', pid: 2 ** 22 + 1 }, 60);
  expect(await isFree(folder)).toBe(false);
});

test('a thread keeps other threads out until it ends', async () => {
  const folder = temporaryFolder();
  const script = join(
    temporaryFolder({
      'thread.mjs': `
      import { parentPort } from 'node:worker_threads';
      import { DiskFolder } from ${JSON.stringify(join(root, 'src/node/disk-folder.ts'))};
      await new DiskFolder(${JSON.stringify(folder)}).ifFree(() => new Promise((resolve) => {
        parentPort.once('message', resolve).postMessage('owned');
      }));`,
    }),
    'thread.mjs',
  );
  const thread = new Worker(script);
  onTestFinished(() => void thread.terminate());
  await once(thread, 'message');
  expect(await isFree(folder)).toBe(false);
  await thread.terminate();
  expect(await isFree(folder)).toBe(true);
});

test('the claim of a dead process does not hold when its pid is used again', async () => {
  const folder = temporaryFolder();
  const { child, exited } = await owner(folder);
  child.kill('SIGKILL');
  await exited;
  editClaim(folder, { pid: process.pid, thread: { path: `${process.pid}/task/${process.pid}`, started: '1' } });
  expect(await isFree(folder)).toBe(true);
});

test('nor does an empty claim, or one that was copied with its folder', async () => {
  expect(await isFree(temporaryFolder({ '.claim/id/owner.json': '', '.claims/1': '' }))).toBe(true);
  const [folder, copy] = [temporaryFolder(), temporaryFolder()];
  await new DiskFolder(folder).ifFree(async () => {
    cpSync(folder, copy, { recursive: true });
    editClaim(copy, {}, 11);
    expect(await isFree(copy)).toBe(true);
  });
});

test('a signal ends the wait for a turn', async () => {
  const folder = new DiskFolder(temporaryFolder());
  const stop = new AbortController();
  await folder.inTurn(async () => {
    const waiting = folder.inTurn(async () => {}, stop.signal);
    await setTimeout(100);
    stop.abort(new Error('enough'));
    await expect(waiting).rejects.toThrow(/^enough$/);
  });
});

test('a disk that was full, has no hard links, and holds files open as Windows does, takes a claim and a file', async () => {
  const folder = temporaryFolder({ file: 'old' });
  const outcome = await inFreshProcess(`
    import fs from 'node:fs';
    import { syncBuiltinESMExports } from 'node:module';
    const failure = (code) => Object.assign(new Error(code), { code });
    const { rename, promises: { writeFile } } = fs;
    let renames = 0;
    fs.rename = (from, to, done) => (++renames % 3 ? done(failure(renames % 2 ? 'EPERM' : 'EBUSY')) : rename(from, to, done));
    fs.promises.link = () => Promise.reject(failure('ENOTSUP'));
    let isFull = true;
    fs.promises.writeFile = async (file, content) => {
      await writeFile(file, isFull ? '' : content);
      if (isFull) throw failure('ENOSPC');
    };
    syncBuiltinESMExports();
    const { DiskFolder } = await import('./src/node/disk-folder.ts');
    const folder = ${JSON.stringify(folder)};
    const write = () => new DiskFolder(folder).ifFree((owned) => owned.write('file', 'new'));
    const { message } = await write().catch((error) => error);
    const left = fs.readdirSync(folder);
    isFull = false;
    await write();
    console.log(JSON.stringify({ message, left, renames }));`);
  expect(outcome).toEqual({ message: expect.stringMatching(/cannot be written \(ENOSPC/), left: ['file'], renames: 6 });
  expect(filesIn(folder)).toEqual({ file: 'new' });
});
