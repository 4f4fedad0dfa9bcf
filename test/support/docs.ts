import { readdirSync, readFileSync } from 'node:fs';
import { root } from './needs.js';

export const pages = ['', 'docs/'].flatMap((folder) =>
  readdirSync(root + folder)
    .filter((name) => name.endsWith('.md'))
    .map((name) => folder + name),
);

export const textOf = (path) => readFileSync(root + path, 'utf8');

export const fencedBlocks = (page) =>
  Array.from(textOf(page).matchAll(/^ *```(\w*)\n(.*?)^ *```$/gms), ([, language, code]) => ({ language, code }));

export const codeBlocks = (page, language) =>
  fencedBlocks(page)
    .filter((block) => block.language === language)
    .map(({ code }) => code);

/** The cells of the table rows that start with code, under a heading. */
export function rowsUnder(page, heading) {
  const lines = textOf(page).split(`\n## ${heading}\n`)[1].split('\n#')[0].split('\n');
  return lines.filter((line) => line.startsWith('| `')).map((line) => line.split(/ *\| */).slice(1));
}
