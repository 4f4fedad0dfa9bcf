// Reads a dataset's files, and tells from their paths what belongs together.
import { readdir, readFile, realpath, stat } from 'node:fs/promises';
import { basename, extname, join, relative } from 'node:path';
import type { Split } from '../../data/formats/data-yaml.js';
import { FileError } from '../../support/errors.js';

export const CLASSES_FILE = 'classes.txt';
const MAX_TEXT_BYTES = 64 * 2 ** 20;
const PARALLEL_FILES = 16;

export async function kindOf(path: string): Promise<'file' | 'folder' | undefined> {
  const stats = await stat(path).catch(() => undefined);
  return stats && (stats.isDirectory() ? 'folder' : 'file');
}

export function hasExtension(path: string, ...extensions: string[]): boolean {
  return extensions.includes(extname(path).toLowerCase());
}

export async function readText(path: string, maxBytes = MAX_TEXT_BYTES): Promise<string> {
  const { size } = await stat(path);
  if (size > maxBytes)
    throw new FileError(`${path}: it has ${size} bytes, and the limit is ${maxBytes}.`, { file: path });
  const bytes = await readFile(path);
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new FileError(`${path}: it is not UTF-8 text. Save it again as UTF-8.`, { file: path, cause });
  }
}

/** Every file under a folder, sorted, less hidden ones. Links are followed, but not in circles. */
export async function listFiles(folder: string, ancestors: readonly string[] = []): Promise<string[]> {
  const real = await realpath(folder);
  if (ancestors.includes(real)) return [];
  const files: string[][] = [];
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    if (entry.name.startsWith('.') || entry.name === '__MACOSX') continue;
    const path = join(folder, entry.name);
    const isFolder = entry.isSymbolicLink() ? (await kindOf(path)) === 'folder' : entry.isDirectory();
    files.push(isFolder ? await listFiles(path, [...ancestors, real]) : [path]);
  }
  return files.flat().sort();
}

/** Like `Promise.all` over a map, but with few files open at once. */
export async function mapFiles<Item, Result>(
  items: readonly Item[],
  read: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const results = new Array<Result>(items.length);
  const queue = items.entries();
  const worker = async (): Promise<void> => {
    for (const [index, item] of queue) results[index] = await read(item);
  };
  await Promise.all(Array.from({ length: PARALLEL_FILES }, worker));
  return results;
}

/** macOS and Linux write accented names with different code points. */
export const stemOf = (path: string): string => basename(path, extname(path)).normalize();

export const segmentsOf = (path: string): string[] => path.normalize().split(/[\\/]/).filter(Boolean);

/** The split that a name refers to, as in `valid`, `instances_train2017` or `Test set`. */
export function splitNamed(name: string): Split | undefined {
  const words = name.toLowerCase().split(/[^a-z]+/);
  if (words.some((word) => /^train(ing|val)?$/.test(word))) return 'train';
  if (words.some((word) => /^(mini)?val(id|idation)?$/.test(word))) return 'val';
  return words.some((word) => /^test(ing)?$/.test(word)) ? 'test' : undefined;
}

/** The split that a path below `root` refers to. The last segment that names one decides. */
export const splitOf = (path: string, root: string): Split | undefined =>
  segmentsOf(relative(root, path)).map(splitNamed).findLast(Boolean);

/** The items that score highest. Scores are compared number by number. */
export function bestOf<Item>(items: readonly Item[], scoreOf: (item: Item) => number[]): Item[] {
  let best = items.map((item) => ({ item, score: scoreOf(item) }));
  for (let rank = 0; best.length > 1 && rank < best[0].score.length; rank++) {
    const top = best.reduce((most, { score }) => Math.max(most, score[rank]), -Infinity);
    best = best.filter(({ score }) => score[rank] === top);
  }
  return best.map(({ item }) => item);
}

/** How many segments two paths have in common, in any order. */
export function sharedSegments(a: string, b: string): number {
  const others = segmentsOf(b);
  return segmentsOf(a).filter((segment) => others.includes(segment) && others.splice(others.indexOf(segment), 1))
    .length;
}
