import { open } from 'node:fs/promises';
import type { Size } from '../../boxes/box.js';
import type { Sample, SampleObject } from '../../data/dataset.js';
import type { Report } from '../../data/formats/report.js';
import { checkDecodes, pixelsOfFile, readImageSize } from '../image-files.js';
import { mapFiles } from './files.js';

/** An image, and the way to its boxes once its size is known. */
export interface Entry {
  path: string;
  objects(size: Size): SampleObject[] | Promise<SampleObject[]>;
}

/** What a format's reader finds. No image has been opened yet. */
export interface Listing {
  classes: string[];
  train: Entry[];
  val: Entry[];
  test: Entry[];
}

export function unlabelled(path: string, report: Report): Entry {
  report.warn(path, 'it has no label file, and counts as an image without objects');
  return { path, objects: () => [] };
}

const EDGE_BYTES = 12;

/** Whether a file ends as a whole JPEG, PNG or WebP does. One that does not may only have something appended. */
async function hasEndMarker(path: string): Promise<boolean> {
  const file = await open(path);
  try {
    const { size } = await file.stat();
    const readAt = async (position: number): Promise<Buffer> =>
      (await file.read(Buffer.alloc(EDGE_BYTES), { position })).buffer;
    const tail = (await readAt(Math.max(0, size - EDGE_BYTES))).toString('latin1');
    if (tail.endsWith('\xff\xd9') || tail.includes('IEND')) return true;
    const head = await readAt(0);
    return head.toString('latin1').endsWith('WEBP') && head.readUInt32LE(4) + 8 === size;
  } finally {
    await file.close();
  }
}

export async function readSamples(entries: readonly Entry[], report: Report): Promise<Sample[]> {
  const samples = await mapFiles(entries, async ({ path, objects }): Promise<Sample[]> => {
    try {
      const { width, height } = await readImageSize(path);
      return [{ path, width, height, objects: await objects({ width, height }), readPixels: pixelsOfFile(path) }];
    } catch (error) {
      report.caught(path, error);
      return [];
    }
  });
  return samples.flat();
}

/** Finds damaged images. Unless `decodeAll` is set, it decodes only those that may have been cut short. */
export async function checkImages(samples: readonly Sample[], decodeAll: boolean, report: Report): Promise<void> {
  await mapFiles([...new Set(samples.map(({ path }) => path!))], async (path) => {
    try {
      if (decodeAll || !(await hasEndMarker(path))) await checkDecodes(path);
    } catch (error) {
      report.caught(path, error);
    }
  });
}
