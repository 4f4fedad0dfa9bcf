import { basename, dirname, extname, relative, resolve } from 'node:path';
import { type CocoLabels, readCocoLabels } from '../../data/formats/coco-labels.js';
import { placeObjects } from '../../data/formats/pixel-labels.js';
import { type Report, showPlace } from '../../data/formats/report.js';
import { groupBy } from '../../support/collections.js';
import { bestOf, hasExtension, readText, segmentsOf, sharedSegments, splitNamed, splitOf, stemOf } from './files.js';
import { isImage } from './locate.js';
import type { Listing } from './read-samples.js';

/** Just under the longest string that Node can hold. COCO's own training file has 448 MB. */
const MAX_JSON_BYTES = 500 * 2 ** 20;
/** The official download also has captions and keypoints for the same images. */
const OFFICIAL_NAME = /^instances_/i;

export interface CocoFile extends CocoLabels {
  file: string;
}

/** Reads those of `files` that are COCO detection files. */
export async function readCocoFiles(files: readonly string[], report: Report): Promise<CocoFile[]> {
  const jsons = files.filter((file) => hasExtension(file, '.json'));
  const official = jsons.filter((file) => OFFICIAL_NAME.test(basename(file)));
  const found: CocoFile[] = [];
  for (const file of official.length > 0 ? official : jsons) {
    try {
      const labels = readCocoLabels(JSON.parse(await readText(file, MAX_JSON_BYTES)), file, report);
      if (labels) found.push({ ...labels, file });
    } catch (error) {
      if (error instanceof SyntaxError)
        report.fault(file, `it is not valid JSON (${error.message.replace(/\s+/g, ' ')})`);
      else report.caught(file, error);
    }
  }
  return found;
}

const nameKey = (path: string): string => `${stemOf(path)}${extname(path).toLowerCase()}`;

/** The images that a `file_name` may mean. It is relative to a folder that the file does not name. */
function locateImage(fileName: string, json: string, root: string, byName: Map<string, string[]>): string[] {
  const written = segmentsOf(fileName);
  const split = splitOf(json, root);
  const tag = stemOf(json).replace(OFFICIAL_NAME, '');
  const isBeside = (path: string): boolean => path.normalize() === resolve(dirname(json), ...written).normalize();
  // Splits often number their images alike, so one from another split's folder is taken only if the path says so.
  const candidates = (byName.get(nameKey(written.at(-1) ?? '')) ?? []).filter((path) => {
    const own = splitOf(dirname(path), root);
    const hasOwnFolder = splitOf(dirname(json), root) !== undefined;
    return !hasOwnFolder || !own || own === split || written.map(splitNamed).includes(own);
  });
  return bestOf(candidates, (path) => [
    Number(isBeside(path)),
    sharedSegments(dirname(path), written.slice(0, -1).join('/')),
    Number(segmentsOf(relative(root, path)).includes(tag)),
    Number(splitOf(dirname(path), root) === split),
    sharedSegments(dirname(path), dirname(json)),
    Number(basename(path).normalize() === written.at(-1)),
  ]);
}

/** Lists the dataset of some COCO files, given all the files under `root`. One file alone is the training split. */
export function listCoco(
  root: string,
  files: readonly string[],
  cocoFiles: readonly CocoFile[],
  report: Report,
): Listing {
  const splits = cocoFiles.map(({ file }) => (cocoFiles.length === 1 ? 'train' : splitOf(file, root)));
  const trainFirst = cocoFiles.toSorted(
    (a, b) => Number(splitOf(b.file, root) === 'train') - Number(splitOf(a.file, root) === 'train'),
  );
  // Splits may number their categories differently, so names decide.
  const classes = [...new Set(trainFirst.flatMap((own) => own.classes))];
  const classIds = new Map(classes.map((name, id) => [name, id]));
  const images = files.filter(isImage);
  const byName = groupBy(images, nameKey);

  const listing: Listing = { classes, train: [], val: [], test: [] };
  const owners = new Map<string, string>();
  cocoFiles.forEach(({ file, images: listed }, index) => {
    const split = splits[index];
    if (!split) {
      if (splits.includes('train')) report.warn(file, 'its name speaks of no split, so it was left out');
      else report.fault(file, 'it is one of several COCO files, and its name does not say train, val or test');
      return;
    }
    for (const labels of listed) {
      const [path, other] = locateImage(labels.fileName, file, root, byName);
      const owner = owners.get(`${split} ${path}`);
      if (!path) report.fault(labels.place, `the image ${JSON.stringify(labels.fileName)} was not found in ${root}`);
      else if (other) report.fault(labels.place, `it could mean ${path} or ${other}`);
      else if (owner) report.fault(labels.place, `${owner} labels the same image`);
      else listing[split].push({ path, objects: (size) => placeObjects(labels, size, classIds, report) });
      owners.set(`${split} ${path}`, showPlace(labels.place));
    }
  });

  const used = new Set([listing.train, listing.val, listing.test].flat().map(({ path }) => path));
  for (const [folder, unused] of groupBy(
    images.filter((path) => !used.has(path)),
    dirname,
  )) {
    report.warn(
      folder,
      `${unused.length} of its images, such as ${basename(unused[0])}, are in no COCO file that was read, and were left out`,
    );
  }
  return listing;
}
