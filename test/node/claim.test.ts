import { utimesSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { claimFolder } from '../../src/node/claim.js';
import { temporaryFolder } from '../support/folders.js';

const rush = async (folder) => (await Promise.all([1, 2, 3, 4].map(() => claimFolder(folder)))).filter(Boolean);

test('one of several claims succeeds, and another once it is released', async () => {
  const folder = temporaryFolder();
  const [release, ...others] = await rush(folder);
  expect([others, await rush(folder)]).toEqual([[], []]);
  await release();
  expect(await rush(folder)).toHaveLength(1);
});

test("another machine's claim holds until its heartbeat has stopped for long", async () => {
  const folder = temporaryFolder({ '.claims/1': 'elsewhere\n1\ntoken' });
  expect(await rush(folder)).toHaveLength(0);
  const longAgo = new Date(Date.now() - 11 * 60_000);
  utimesSync(join(folder, '.claims/1'), longAgo, longAgo);
  expect(await rush(folder)).toHaveLength(1);
});

test('the claim of an earlier process with the same id does not hold', async () => {
  expect(await rush(temporaryFolder({ '.claims/1': `${hostname()}\n${process.pid}\ntoken` }))).toHaveLength(1);
});
