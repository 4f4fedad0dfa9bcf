import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { describeBackends, FAST_BACKEND } from '../support/backends.js';
import { temporaryFolder } from '../support/folders.js';
import { inFreshProcess } from '../support/fresh-process.js';
import { editClaim, startProcess } from '../support/other-process.js';
import { csvWithout, study } from '../support/small-study.js';

describeBackends([FAST_BACKEND], (backend) => {
  const preamble = `
    import { useBackend } from './src/node/index.ts';
    import { study } from './test/support/small-study.ts';
    await useBackend('${backend}');`;

  test('two processes share a folder, and each job runs once', async () => {
    const folder = temporaryFolder();
    const share = () =>
      inFreshProcess(`${preamble}
        import { readdirSync, writeFileSync } from 'node:fs';
        import { setTimeout } from 'node:timers/promises';
        const folder = ${JSON.stringify(folder)};
        const started = [];
        // Each holds its first job until the other has one too.
        async function onJob({ variant, seed }) {
          started.push(variant + ' ' + seed);
          writeFileSync(folder + '/busy-' + process.pid, '');
          while (readdirSync(folder).filter((name) => name.startsWith('busy-')).length < 2) await setTimeout(20);
        }
        await study({ folder, onJob });
        console.log(JSON.stringify(started));`);
    const started = await Promise.all([share(), share()]);
    expect(started.flat().sort()).toEqual(['narrow 1', 'narrow 2', 'wide 1', 'wide 2']);
    const table = readFileSync(join(folder, 'table.md'), 'utf8');
    expect(await study({ folder })).toMatchObject({ started: [], pending: [], markdown: table });
  });

  test('a job array whose task is killed, and requeued on another machine, ends with the table of an unbroken run', async () => {
    const folder = temporaryFolder();
    const { child, exited, line } = startProcess(`${preamble}
      const onStep = ({ epoch }) => epoch === 2 && new Promise(() => process.stdin.resume() && console.log('midway'));
      await study({ folder: ${JSON.stringify(folder)}, job: 1, onStep });`);
    expect(await line()).toBe('midway');
    await expect(study({ folder, job: 1 })).rejects.toThrow(/another process is at work on wide with seed 1/);
    for (const job of [0, 2, 3]) await study({ folder, job });

    child.kill('SIGKILL');
    await exited;
    // Its claim still has a few seconds to run.
    editClaim(join(folder, 'wide/seed-1'), { machine: 'another node' }, 0.45);
    const epochs = [];
    await study({ folder, job: 1, onEpoch: ({ epoch }) => epochs.push(epoch) });
    expect(epochs).toEqual([2]);
    const unbroken = await study({ folder: temporaryFolder() });
    expect(csvWithout(readFileSync(join(folder, 'table.csv'), 'utf8'))).toEqual(csvWithout(unbroken.csv));
  });
});
