import { readdir } from 'node:fs/promises';
import { dirname, join, sep } from 'node:path';
import { parseDataYaml, SPLITS } from '../../data/formats/data-yaml.js';
import type { Report } from '../../data/formats/report.js';
import { parseYoloLabels } from '../../data/formats/yolo-labels.js';
import { CLASSES_FILE, hasExtension, readText, stemOf } from './files.js';
import { locateRoot, locateSplit, type SplitImages } from './locate.js';
import { type Entry, type Listing, unlabelled } from './read-samples.js';

/** Enough for tens of thousands of classes. The parser is slow on much more. */
const MAX_YAML_BYTES = 2 ** 20;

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

export async function listYoloImages(
  { images, folders }: SplitImages,
  classCount: number,
  report: Report,
): Promise<Entry[]> {
  const indexes = new Map<string, Map<string, string>>();
  for (const folder of new Set(images.map(dirname))) indexes.set(folder, await indexLabels(folder));

  const owners = new Map<string, string>();
  const entries = images.map((path): Entry => {
    const label = indexes.get(dirname(path))!.get(stemOf(path));
    if (!label) return unlabelled(path, report);
    if (owners.has(label)) report.fault(label, `it could belong to ${owners.get(label)} or to ${path}`);
    owners.set(label, path);
    return { path, objects: async (size) => parseYoloLabels(await readText(label), label, size, classCount, report) };
  });
  for (const [folder, labels] of indexes) {
    if (!folders.some((whole) => `${folder}${sep}`.startsWith(`${whole}${sep}`))) continue;
    for (const label of labels.values())
      if (!owners.has(label)) report.warn(label, 'it has no image, and was left out');
  }
  return entries;
}

export async function listFromYaml(file: string, report: Report): Promise<Listing> {
  const yaml = parseDataYaml(await readText(file, MAX_YAML_BYTES), file);
  const root = await locateRoot(yaml, file, report);
  const listing: Listing = { classes: yaml.classes, train: [], val: [], test: [] };
  for (const split of SPLITS) {
    listing[split] = await listYoloImages(
      await locateSplit(yaml, split, root, file, report),
      yaml.classes.length,
      report,
    );
  }
  return listing;
}
