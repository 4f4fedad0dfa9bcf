import { basename, dirname, relative, sep } from 'node:path';
import type { Split } from '../../data/formats/data-yaml.js';
import { cleanName, type PixelLabels, placeObjects } from '../../data/formats/pixel-labels.js';
import type { Report } from '../../data/formats/report.js';
import { numberedLines } from '../../data/formats/text.js';
import { parseVocXml } from '../../data/formats/voc-xml.js';
import { groupBy } from '../../support/collections.js';
import { bestOf, hasExtension, mapFiles, readText, segmentsOf, sharedSegments, splitOf, stemOf } from './files.js';
import { isImage } from './locate.js';
import { type Listing, unlabelled } from './read-samples.js';

/** A real one has a few kilobytes. Parsing takes many times a file's size in memory. */
const MAX_XML_BYTES = 8 * 2 ** 20;
/** The masks in these have their photos' names. */
const MASK_FOLDER = /[\\/]Segmentation(Class|Object)\w*[\\/]/i;
const SPLIT_LIST = /^(.*[\\/])ImageSets[\\/](?:Main[\\/])?(train|val|valid|test|trainval)\.txt$/i;

const folderSplit = (path: string, root: string): Split | undefined => splitOf(dirname(path), root);

function pairWithImages(
  labels: PixelLabels[],
  images: string[],
  root: string,
  report: Report,
): Map<string, PixelLabels> {
  const byStem = groupBy(images, stemOf);
  const labelledStems = new Set(labels.map(({ place }) => stemOf(place.file)));
  const paired = new Map<string, PixelLabels>();
  for (const own of labels) {
    const { file } = own.place;
    const written = segmentsOf(own.fileName ?? '').at(-1) ?? '';
    // Files are often renamed in pairs, which leaves <filename> stale, so their own name comes first.
    const named = labelledStems.has(stemOf(written)) ? undefined : byStem.get(stemOf(written));
    const split = folderSplit(file, root);
    const candidates = (byStem.get(stemOf(file)) ?? named ?? []).filter(
      (image) => !split || split === (folderSplit(image, root) ?? split),
    );
    const [image, other] = bestOf(candidates, (path) => [
      sharedSegments(dirname(path), dirname(file)),
      Number(basename(path).normalize() === written),
    ]);
    if (!image) report.warn(file, 'it has no image, and was left out');
    else if (other) report.fault(file, `it could belong to ${image} or to ${other}`);
    else if (paired.has(image)) report.fault(image, `both ${paired.get(image)!.place.file} and ${file} label it`);
    else paired.set(image, own);
  }
  return paired;
}

/** Each image's splits by the lists in `ImageSets`, or undefined if there are no such lists. */
async function listedSplits(
  files: string[],
  images: string[],
  report: Report,
): Promise<Map<string, Set<string>> | undefined> {
  const lists = files.flatMap((file) => [SPLIT_LIST.exec(file)].filter((match) => match !== null));
  if (lists.length === 0) return undefined;
  const byStem = groupBy(images, stemOf);
  const splits = new Map<string, Set<string>>();
  for (const [file, home, name] of lists) {
    for (const { number, text } of numberedLines(await readText(file))) {
      const id = segmentsOf(text).at(-1) ?? '';
      const alike = (byStem.get(id) ?? byStem.get(stemOf(id)) ?? []).filter((path) => path.startsWith(home));
      const found = bestOf(alike, (path) => [sharedSegments(path, text)]);
      if (found.length === 0) report.fault({ file, line: number }, `the image ${text} was not found`);
      for (const path of found)
        splits.set(path, new Set(splits.get(path)).add(name.toLowerCase().replace('valid', 'val')));
    }
  }
  // `trainval` repeats the other two, and stands in for them where they are missing.
  for (const own of splits.values()) if (own.delete('trainval') && !own.has('val')) own.add('train');
  return splits;
}

async function readAnnotations(files: string[], report: Report): Promise<PixelLabels[]> {
  const labels = await mapFiles(files, async (file) => {
    try {
      const own = parseVocXml(await readText(file, MAX_XML_BYTES), file, report);
      if (!own) report.warn(file, 'it is not a Pascal VOC <annotation>, and was left out');
      return own ?? [];
    } catch (error) {
      report.caught(file, error);
      return [];
    }
  });
  return labels.flat();
}

/** Lists a Pascal VOC dataset, given all the files under `root`. */
export async function listVoc(
  root: string,
  files: string[],
  classList: string[] | undefined,
  report: Report,
): Promise<Listing> {
  const labels = await readAnnotations(
    files.filter((file) => hasExtension(file, '.xml')),
    report,
  );
  if (labels.length === 0) report.fault(root, 'none of its XML files is a Pascal VOC annotation that can be read');
  const images = files.filter((file) => isImage(file) && !MASK_FOLDER.test(sep + relative(root, file)));
  const paired = pairWithImages(labels, images, root, report);
  const names = new Set([...paired.values()].flatMap(({ objects }) => objects.map(({ name }) => name)));
  const classes = classList ?? [...names].sort();
  const classIds = new Map(classes.map((name, id) => [cleanName(name), id]));

  const listed = await listedSplits(files, images, report);
  const listing: Listing = { classes, train: [], val: [], test: [] };
  for (const path of images) {
    const own = paired.get(path);
    const splits = listed
      ? listed.get(path)
      : [folderSplit(path, root) ?? (own && folderSplit(own.place.file, root)) ?? 'train'];
    if (!splits) report.warn(path, 'no list in ImageSets names it, so it was left out');
    for (const split of splits ?? []) {
      listing[split as Split].push(
        own ? { path, objects: (size) => placeObjects(own, size, classIds, report) } : unlabelled(path, report),
      );
    }
  }
  return listing;
}
