import { readdir } from 'node:fs/promises';
import { basename, dirname, extname, join, sep } from 'node:path';
import type { Sample } from '../../data/dataset.js';
import type { Report } from '../../data/formats/report.js';
import { parseYoloLabels } from '../../data/formats/yolo-labels.js';
import { messageOf } from '../../support/errors.js';
import { pixelsOfFile, readImageSize } from '../image-files.js';
import { hasExtension, mapFiles, readText } from './files.js';
import type { SplitImages } from './locate.js';

export const CLASSES_FILE = 'classes.txt';

/** macOS and Linux write accented names with different code points. */
const stemOf = (path: string): string => basename(path, extname(path)).normalize();

/** Where an image folder's labels may be: its last `images` segment changed to `labels`, or the folder itself. */
function labelFoldersOf(folder: string): string[] {
  const segments = folder.split(sep);
  const at = segments.findLastIndex((segment) => segment.toLowerCase() === 'images');
  const renamed = at < 0 ? [] : ['labels', 'Labels', 'LABELS'].map((name) => segments.with(at, name).join(sep));
  return [...renamed, folder, join(folder, 'labels')];
}

/** A folder's label files, by the stem of the image that each belongs to. */
async function indexLabels(imageFolder: string): Promise<Map<string, string>> {
  const labels = new Map<string, string>();
  for (const folder of labelFoldersOf(imageFolder).reverse()) {
    for (const name of await readdir(folder).catch(() => [])) {
      const isLabel = hasExtension(name, '.txt') && !name.startsWith('.') && name.toLowerCase() !== CLASSES_FILE;
      if (isLabel) labels.set(stemOf(name), join(folder, name));
    }
  }
  return labels;
}

export async function readYoloSamples(
  { images, folders }: SplitImages,
  classCount: number,
  report: Report,
): Promise<Sample[]> {
  const indexes = new Map<string, Map<string, string>>();
  for (const folder of new Set(images.map(dirname))) indexes.set(folder, await indexLabels(folder));
  const labelOf = (image: string): string | undefined => indexes.get(dirname(image))!.get(stemOf(image));

  const owners = new Map<string, string>();
  for (const image of images) {
    const label = labelOf(image);
    if (!label) report.warn(image, 'it has no label file, and counts as an image without objects');
    else if (owners.has(label)) report.fault(label, `it could belong to ${owners.get(label)} or to ${image}`);
    else owners.set(label, image);
  }
  for (const [folder, labels] of indexes) {
    if (!folders.some((whole) => `${folder}${sep}`.startsWith(`${whole}${sep}`))) continue;
    for (const label of labels.values())
      if (!owners.has(label)) report.warn(label, 'it has no image, and was left out');
  }

  const samples = await mapFiles(images, async (path): Promise<Sample[]> => {
    try {
      const { width, height } = await readImageSize(path);
      const label = labelOf(path);
      const objects = label ? parseYoloLabels(await readText(label), label, { width, height }, classCount, report) : [];
      return [{ path, width, height, objects, readPixels: pixelsOfFile(path) }];
    } catch (error) {
      report.addFault(messageOf(error));
      return [];
    }
  });
  return samples.flat();
}
