import { readdir, readFile, realpath, stat } from 'node:fs/promises';
import { extname, join } from 'node:path';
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
