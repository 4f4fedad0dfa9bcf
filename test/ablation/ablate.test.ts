import 'tfjs-detection-layers/node';
import { cpSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { ablate, presets, studies } from 'tfjs-detection-layers';
import { expect, test } from 'vitest';
import { describeBackends, FAST_BACKEND } from '../support/backends.js';
import { temporaryFolder } from '../support/folders.js';
import { inFreshProcess } from '../support/fresh-process.js';
import { fixture } from '../support/needs.js';
import { rectangleData } from '../support/scenes.js';
import { leastDetector } from '../support/small-detector.js';
import { expectNoLeak } from '../support/tensors.js';

const data = rectangleData(8, 6);
const brief = { seeds: 2, epochs: 2, imageSize: 32, batchSize: 4, learningRate: 0.02, compile: false, workers: 0 };
const variants = { narrow: leastDetector, wide: ({ seed }) => leastDetector({ seed, filters: 16 }) };

async function study(options) {
  const started = [];
  const onJob = ({ variant, seed }) => started.push(`${variant} ${seed}`);
  return { ...(await ablate({ variants, data, ...brief, onJob, ...options })), started };
}

test("the papers' studies start at YOLOv7 and end at their model", () => {
  for (const name of ['gcb', 'ltcb']) {
    const steps = Object.values(studies[name]);
    expect([steps[0], steps.at(-1)]).toEqual([presets.yolov7, presets[name]]);
  }
});

describeBackends([FAST_BACKEND], (backend) => {
  test('a study reports each variant over its seeds, skips what is finished, and refuses other settings', async () => {
    const folder = temporaryFolder();
    let first;
    await expectNoLeak(async () => (first = await study({ folder })));
    expect(first.started).toEqual(['narrow 1', 'wide 1', 'narrow 2', 'wide 2']);
    const [narrow, wide] = first.rows;
    const [a, b] = wide.runs.map(({ metrics }) => metrics.map50);
    expect(a).not.toBe(b);
    expect(wide.map50).toEqual({ mean: (a + b) / 2, deviation: expect.closeTo(Math.abs(a - b) / Math.SQRT2, 12) });
    expect(a).toBeCloseTo(wide.runs[0].history[wide.runs[0].bestEpoch - 1].validation.map50, 4);
    expect(narrow.gain).toBeUndefined();
    expect(wide.gain.map50.value).toBeCloseTo(wide.map50.mean - narrow.map50.mean, 12);
    expect(wide.gain.map50.low).toBeLessThan(wide.gain.map50.high);
    const files = ['table.md', 'table.csv', 'table.tex', 'report.html'].map((name) =>
      readFileSync(join(folder, name), 'utf8'),
    );
    expect(files).toEqual([first.markdown, first.csv, first.latex, first.html]);
    expect(first.html.match(/<svg/g)).toHaveLength(4);

    expect(await study({ folder })).toEqual({ ...first, started: [] });
    rmSync(join(folder, 'wide/seed-2/result.json'));
    const more = await study({ folder, seeds: [2, 7], onEpoch: ({ epoch }) => expect(epoch).toBeLessThan(3) });
    expect(more.started).toEqual(['wide 2', 'narrow 7', 'wide 7']);
    expect(more.rows[1].runs[0].history).toEqual(wide.runs[1].history);

    const refused = [
      [{ variants: { other: leastDetector }, epochs: 3 }, /options.epochs was "2", and is now "3"/],
      [{ variants: { other: leastDetector }, augment: { flip: 0 } }, /options.augment was/],
      [{ variants: { wide: leastDetector } }, /filters was 16, and is now 8/],
      [{ data: rectangleData(9, 6) }, /data.train was/],
      [{ protocol: 'voc' }, /protocol was "coco"/],
    ];
    for (const [options, message] of refused) await expect(study({ folder, ...options })).rejects.toThrow(message);
  });

  test('a mistake in any variant or option shows before anything is trained or written', async () => {
    const folder = temporaryFolder();
    const refused = [
      [{ variants: { ...variants, last: { atention: 'se' } } }, /unknown option "atention"/],
      [{ epoch: 1 }, /unknown option "epoch"/],
      [{ job: 4 }, /job must be from 0 to 3/],
      [{ baseline: 'x' }, /baseline must be one of "narrow", "wide"/],
      [{ scoreOn: 'test' }, /data.test has no samples/],
    ];
    for (const [options, message] of refused) await expect(study({ folder, ...options })).rejects.toThrow(message);
    expect(readdirSync(folder)).toEqual([]);
  });

  test('one job of a spec runs alone, and its name stays text everywhere', async () => {
    const folder = temporaryFolder();
    const name = '=../<b>a|b</b> & 50% \\x';
    const { rows, pending, markdown, csv, latex, html } = await study({
      folder,
      variants: { first: {}, [name]: { attention: 'se', fusion: 'weighted' } },
      model: { base: 'tiny', width: 0.02 },
      epochs: 1,
      job: 1,
    });
    expect(rows).toMatchObject([{ variant: name, modules: ['tiny', 'SE', 'weighted concat'] }]);
    expect(pending).toHaveLength(3);
    expect(readdirSync(folder)).toHaveLength(7);
    expect(markdown).toContain(String.raw`| =../\<b\>a\|b\</b\> \& 50% \\x |`);
    expect(csv).toContain(`\n'${name},`);
    expect(latex).toContain(String.raw`a\textbar{}b\textless{}/b\textgreater{} \& 50\% \textbackslash{}x &`);
    expect(html).not.toMatch(/<b>|<script|src=|href=/);
  });

  test('two processes share a folder, and each job runs once', async () => {
    const folder = temporaryFolder();
    const share = () =>
      inFreshProcess(`
        import { readdirSync, writeFileSync } from 'node:fs';
        import { setTimeout } from 'node:timers/promises';
        import { ablate } from './src/index.ts';
        import { useBackend } from './src/node/index.ts';
        import { rectangleData } from './test/support/scenes.ts';
        import { leastDetector } from './test/support/small-detector.ts';

        await useBackend('${backend}');
        const folder = ${JSON.stringify(folder)};
        const started = [];
        // Each holds its first job until the other has one too.
        async function onJob({ variant, seed }) {
          started.push(variant + ' ' + seed);
          writeFileSync(folder + '/busy-' + process.pid, '');
          while (readdirSync(folder).filter((name) => name.startsWith('busy-')).length < 2) await setTimeout(20);
        }
        const variants = { narrow: leastDetector, wide: ({ seed }) => leastDetector({ seed, filters: 16 }) };
        await ablate({ variants, data: rectangleData(8, 6), folder, onJob, ...${JSON.stringify(brief)} });
        console.log(JSON.stringify(started));`);
    const started = await Promise.all([share(), share()]);
    expect(started.flat().sort()).toEqual(['narrow 1', 'narrow 2', 'wide 1', 'wide 2']);
    const table = readFileSync(join(folder, 'table.md'), 'utf8');
    expect(await study({ folder })).toMatchObject({ started: [], pending: [], markdown: table });
  });

  test('a study in format 1 gives the table that it gave when it was written', async () => {
    const folder = temporaryFolder();
    cpSync(fixture('study-v1'), folder, { recursive: true });
    const csv = readFileSync(join(folder, 'table.csv'), 'utf8');
    // Intervals were narrower then.
    const figures = (text) => text.split('\n').map((line) => line.split(',').toSpliced(-2).toSpliced(-3, 2));
    const again = await study({ folder });
    expect([again.started, figures(again.csv)]).toEqual([[], figures(csv)]);
  });
});
