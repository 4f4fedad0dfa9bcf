import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { posix } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import * as library from 'tfjs-detection-layers';
import * as metrics from 'tfjs-detection-layers/metrics';
import * as node from 'tfjs-detection-layers/node';
import { expect, test } from 'vitest';
import { codeBlocks, fencedBlocks, pages, rowsUnder, textOf } from '../support/docs.js';
import { fixture, root } from '../support/needs.js';
import { presetNamed } from '../support/reference-models.js';
import { readJson } from '../support/tensors.js';

const anchorsOf = (page) =>
  Array.from(textOf(page).matchAll(/^#+ (.*)/gm), ([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

const counts = ({ params, macs }) => [params, macs].map((count) => count.toLocaleString('en'));

test.each(pages)('every link in %s leads somewhere', (page) => {
  const links = Array.from(textOf(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g));
  const broken = links.filter(([, path, anchor]) => {
    const target = path ? posix.join(posix.dirname(page), path) : page;
    return !existsSync(root + target) || (anchor && !anchorsOf(target).includes(anchor));
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});

test('every code block is TypeScript, which check:package checks, a valid shell script, or a diagram', () => {
  for (const { language, code } of pages.flatMap(fencedBlocks)) {
    expect(['ts', 'sh', 'text'], code).toContain(language);
    if (language === 'sh') execFileSync('sh', ['-n'], { input: code });
  }
});

test('the text of the manual names everything that is exported', () => {
  const code = pages.flatMap((page) => textOf(page).match(/`[^`\n]+`/g) ?? []).join(' ');
  const names = [library, library.ops, library.option, metrics, node].flatMap(Object.keys);
  expect(names.filter((name) => !new RegExp(`\\b${name}\\b`).test(code))).toEqual([]);
});

test.each([
  ['docs/custom-layers.md', 'examples/custom-layer/eca.ts'],
  ['docs/ablations.md', 'examples/ablation/study.ts'],
])('%s shows %s as it is', (page, example) => {
  expect(codeBlocks(page, 'ts')[0]).toBe(textOf(example));
});

test("the layers' costs are what profile counts", () => {
  const rows = rowsUnder('docs/layers.md', 'Cost');
  expect(rows.length).toBeGreaterThan(10);
  for (const [call, params, macs] of rows) {
    const layer = new Function('library', `return library.${call.slice(1, -1)}`)(library);
    const inputs = Array.from({ length: layer.inputCount[0] }, () => tf.input({ shape: [80, 80, 256] }));
    expect(counts(library.profile(tf.model({ inputs, outputs: layer.apply(inputs) }))), call).toEqual([params, macs]);
  }
});

test("the presets' counts are those that profile is tested against", () => {
  const rows = rowsUnder('docs/models.md', 'Presets');
  expect(rows.length).toBeGreaterThan(10);
  const { cases } = readJson(fixture('counts.json'));
  for (const [names, , params, macs] of rows) {
    const preset = library.presets[names.split('`')[1]];
    const { training } = cases.find(({ name, numClasses }) => numClasses === 2 && presetNamed(name) === preset);
    expect(counts({ params: training.trainableParams, macs: training.convMacs }), names).toEqual([params, macs]);
  }
});
