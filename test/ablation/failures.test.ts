import 'tfjs-detection-layers/node';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { currentHost, installHost } from '../../src/support/host.js';
import { describeBackends, FAST_BACKEND } from '../support/backends.js';
import { filesIn, temporaryFolder } from '../support/folders.js';
import { fillDiskAfter } from '../support/full-disk.js';
import { ownDetector, ownLayer } from '../support/own-layers.js';
import { csvWithout, study, variants } from '../support/small-study.js';
import { expectNoLeak } from '../support/tensors.js';

const diverging = ({ seed }) => ownDetector({ seed, middle: [ownLayer(() => (x) => tf.div(x, 0))] });
const one = { seeds: 1, epochs: 1 };

function silenceWarnings() {
  const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  return warn;
}

describeBackends([FAST_BACKEND], () => {
  test('a variant that diverges is named in every form of the table, and the others run', async () => {
    const options = { epochs: 1, folder: temporaryFolder(), variants: { '<bad>': diverging, narrow: variants.narrow } };
    let result;
    await expectNoLeak(async () => (result = await study(options)));
    const message = expect.stringMatching(/NaN/);
    expect(result).toMatchObject({
      failed: [1, 2].map((seed) => ({ variant: '<bad>', seed, message })),
      pending: [],
      rows: [{ variant: 'narrow', runs: [{ seed: 1 }, { seed: 2 }] }],
    });
    for (const form of ['markdown', 'csv', 'latex', 'html']) expect(result[form]).toMatch(/bad.*seeds 1, 2\\?: .*NaN/);
    expect(result.html).not.toContain('<bad>');
    expect(readFileSync(join(options.folder, 'table.md'), 'utf8')).toBe(result.markdown);

    await expect(study({ ...options, job: 0 })).rejects.toThrow(/<bad> with seed 1 failed: .*NaN/);
    expect(await study({ ...options, job: 1 })).toMatchObject({ markdown: result.markdown });
    await expect(study({ ...options, variants: { '<bad>': diverging } })).rejects.toThrow(/every job failed.*NaN/);
  });

  test('a failure that was not for good is gone after the next call', async () => {
    let builds = 0;
    const wide = (spec) => {
      // The first two builds only describe it.
      if (++builds === 3) throw new Error('out of memory');
      return variants.wide(spec);
    };
    const options = { ...one, folder: temporaryFolder(), variants: { ...variants, wide } };
    expect((await study(options)).failed).toEqual([{ variant: 'wide', seed: 1, message: 'out of memory' }]);
    const again = await study(options);
    expect(again).toMatchObject({ started: ['wide 1'], failed: [] });
    expect(again.markdown).not.toContain('Failed');
  });

  test('a signal, a callback, a full disk or a lost claim stops the study, and costs no finished job', async () => {
    const whole = await study({ ...one, folder: temporaryFolder() });
    const stop = new AbortController();
    const fail = () => Promise.reject(new Error('enough'));
    let makeRoom;
    const stops = [
      ['onEpoch', () => stop.abort(new Error('enough')), /^enough$/, stop.signal],
      ['onJob', fail, /^enough$/],
      ['onEpoch', fail, /^enough$/],
      ['onStep', async () => (makeRoom ??= await fillDiskAfter(0)), /no space left/],
      ['onEpoch', (job) => rmSync(join(job, '.claim'), { recursive: true }), /result.json: .*the claim on it is lost/],
    ];
    for (const [callback, act, message, signal] of stops) {
      const folder = temporaryFolder();
      const inSecondJob = () => filesIn(folder)['narrow/seed-1/result.json'] && act(join(folder, 'wide/seed-1'));
      await expect(study({ ...one, folder, signal, [callback]: inSecondJob })).rejects.toThrow(message);
      makeRoom?.();
      expect(Object.keys(filesIn(folder)).join()).not.toMatch(/failure.json|table/);
      const again = await study({ ...one, folder });
      expect([again.started, csvWithout(again.csv)]).toEqual([['wide 1'], csvWithout(whole.csv)]);
    }
  });

  test('without a folder, a callback fails only its own job', async () => {
    const host = currentHost();
    installHost(undefined);
    onTestFinished(() => installHost(host));
    const onJob = ({ variant }) => variant === 'wide' && Promise.reject(new Error('enough'));
    expect(await study({ ...one, onJob })).toMatchObject({
      rows: [{ variant: 'narrow' }],
      failed: [{ message: 'enough' }],
    });
  });

  test('a report that cannot be written is a warning, and a damaged result says how to get it back', async () => {
    const warn = silenceWarnings();
    const folder = temporaryFolder();
    const { csv } = await study({ ...one, folder });
    for (const name of ['table.md', 'table.csv']) rmSync(join(folder, name));
    mkdirSync(join(folder, 'table.md'));
    expect(await study({ ...one, folder })).toMatchObject({ csv, warnings: [expect.stringContaining('table.md')] });
    expect(warn).toHaveBeenCalledWith(expect.stringContaining('table.md: cannot be written'));
    expect(readFileSync(join(folder, 'table.csv'), 'utf8')).toBe(csv);

    const result = join(folder, 'wide/seed-1/result.json');
    for (const text of ['', '{}']) {
      writeFileSync(result, text);
      await expect(study({ ...one, folder })).rejects.toThrow(/seed-1.result.json: cannot be read .*Delete it/);
    }
    writeFileSync(result, readFileSync(join(folder, 'narrow/seed-1/result.json')));
    await expect(study({ ...one, folder })).rejects.toThrow(/holds the outcome of narrow with seed 1/);
    rmSync(result);
    expect(csvWithout((await study({ ...one, folder })).csv)).toEqual(csvWithout(csv));
  });
});
