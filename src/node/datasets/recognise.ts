import { readdir } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { faultAt, type Report } from '../../data/formats/report.js';
import { parseClassList } from '../../data/formats/text.js';
import { FileError, OptionError } from '../../support/errors.js';
import { show } from '../../support/options.js';
import { listCoco, readCocoFiles } from './coco.js';
import { CLASSES_FILE, hasExtension, kindOf, listFiles, readText, stemOf } from './files.js';
import { isImage } from './locate.js';
import type { Listing } from './read-samples.js';
import { listVoc } from './voc.js';
import { listFromYaml, listYoloImages } from './yolo.js';

const isClassList = (path: string): boolean => basename(path).toLowerCase() === CLASSES_FILE;

async function readClassList(files: readonly string[]): Promise<string[] | undefined> {
  const lists = files.filter(isClassList);
  const [classes, ...others] = await Promise.all(lists.map(async (list) => parseClassList(await readText(list), list)));
  const differing = others.findIndex((other) => show(other) !== show(classes));
  if (differing >= 0) throw faultAt(lists[differing + 1], `its classes differ from those in ${lists[0]}`);
  return classes;
}

async function listFolder(folder: string, report: Report): Promise<Listing> {
  const yamls = (await readdir(folder)).filter((name) => hasExtension(name, '.yaml', '.yml') && !name.startsWith('.'));
  const yaml = yamls.find((name) => /^data(set)?\./i.test(name));
  if (yaml) return listFromYaml(join(folder, yaml), report);

  const files = await listFiles(folder);
  const images = files.filter(isImage);
  const stems = new Set(images.map(stemOf));
  const labelsIn = (extension: string): string[] =>
    files.filter((file) => hasExtension(file, extension) && stems.has(stemOf(file)));
  const [texts, xmls] = [labelsIn('.txt'), labelsIn('.xml')];
  if (yamls.length === 1 && texts.length > 0) return listFromYaml(join(folder, yamls[0]), report);

  const classes = await readClassList(files);
  if (classes && texts.length > 0) {
    if (xmls.length > 0)
      report.warn(folder, `it has ${xmls.length} XML label files too, and only the YOLO ones were read`);
    return {
      classes,
      train: await listYoloImages({ images, folders: [folder] }, classes.length, report),
      val: [],
      test: [],
    };
  }
  if (xmls.length > 0) return listVoc(folder, files, classes, report);
  const cocoFiles = await readCocoFiles(files, report);
  if (cocoFiles.length > 0) return listCoco(folder, files, cocoFiles, report);
  if (yamls.length === 1) return listFromYaml(join(folder, yamls[0]), report);
  if (files.some((file) => hasExtension(file, '.xml'))) return listVoc(folder, files, classes, report);

  report.throwIfFaulty();
  const missing = classes ? 'label files' : `data.yaml, no ${CLASSES_FILE}, no Pascal VOC XML and no COCO JSON`;
  throw faultAt(folder, `it has no ${missing}`);
}

/** Labels are often in a folder of their own, beside that of the images. */
const rootAbove = (folder: string): string => (/^annotations?$/i.test(basename(folder)) ? dirname(folder) : folder);

/** Lists the dataset that a file or a folder stands for, in whichever format it is. */
export async function listDataset(entry: string, report: Report): Promise<Listing> {
  const kind = await kindOf(entry);
  if (!kind) throw new FileError(`${entry}: there is no such file or folder.`, { file: entry });
  if (kind === 'folder') {
    const root = rootAbove(entry);
    return listFolder(root !== entry && (await listFiles(entry)).some(isImage) ? entry : root, report);
  }
  if (isClassList(entry))
    return listFolder(/^labels$/i.test(basename(dirname(entry))) ? dirname(dirname(entry)) : dirname(entry), report);
  if (hasExtension(entry, '.xml'))
    throw new OptionError(`${entry}: give the folder of a Pascal VOC dataset, not one of its files.`, { file: entry });
  if (!hasExtension(entry, '.json')) return listFromYaml(entry, report);

  const cocoFiles = await readCocoFiles([entry], report);
  if (cocoFiles.length === 0) {
    report.throwIfFaulty();
    throw faultAt(entry, 'a COCO file needs the lists images, annotations and categories');
  }
  const root = rootAbove(dirname(entry));
  return listCoco(root, await listFiles(root), cocoFiles, report);
}
