import { readdir } from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import type { Dataset, Sample } from '../../data/dataset.js';
import { parseClassList } from '../../data/formats/class-list.js';
import { parseDataYaml, type Split, SPLITS } from '../../data/formats/data-yaml.js';
import { Report } from '../../data/formats/report.js';
import { option, readOptions, show } from '../../support/options.js';
import { Random } from '../../support/random.js';
import { loadCodec } from '../image-files.js';
import { hasExtension, kindOf, listFiles, readText } from './files.js';
import { listImages, locateRoot, locateSplit } from './locate.js';
import { CLASSES_FILE, readYoloSamples } from './yolo-samples.js';

export interface LoadDatasetOptions {
  /** The share of the training images that is held out if the dataset has no validation split. Default 0.2. */
  validationShare?: number;
  /** Chooses those images. Default 0. */
  seed?: number;
}

type Contents = Omit<Dataset, 'warnings'>;

async function loadFromYaml(file: string, report: Report): Promise<Contents> {
  const yaml = parseDataYaml(await readText(file), file);
  const root = await locateRoot(yaml, file, report);
  const splits: Record<Split, Sample[]> = { train: [], val: [], test: [] };
  for (const split of SPLITS) {
    const images = await locateSplit(yaml, split, root, file, report);
    splits[split] = await readYoloSamples(images, yaml.classes.length, report);
  }
  return { classes: yaml.classes, ...splits };
}

async function loadFromFolder(folder: string, report: Report): Promise<Contents> {
  const yamls = (await readdir(folder)).filter((name) => hasExtension(name, '.yaml', '.yml') && !name.startsWith('.'));
  const yaml = yamls.find((name) => /^data(set)?\./i.test(name)) ?? (yamls.length === 1 ? yamls[0] : undefined);
  if (yaml) return loadFromYaml(join(folder, yaml), report);

  const lists = (await listFiles(folder)).filter((path) => basename(path).toLowerCase() === CLASSES_FILE);
  if (lists.length === 0) throw new Error(`${folder}: it has no data.yaml and no ${CLASSES_FILE}.`);
  const [classes, ...others] = await Promise.all(lists.map(async (list) => parseClassList(await readText(list), list)));
  const differing = others.findIndex((other) => show(other) !== show(classes));
  if (differing >= 0) throw new Error(`${lists[differing + 1]}: its classes differ from those in ${lists[0]}.`);

  const train = await readYoloSamples({ images: await listImages(folder), folders: [folder] }, classes.length, report);
  return { classes, train, val: [], test: [] };
}

/** Reads a YOLO-format dataset, given its `data.yaml` or its folder. It never writes there. */
export async function loadDataset(path: string, options: LoadDatasetOptions = {}): Promise<Dataset> {
  const { validationShare, seed } = readOptions<Required<LoadDatasetOptions>>('loadDataset', options, {
    validationShare: option.between(0, 0.9).default(0.2),
    seed: option.integer(0).default(0),
  });
  const entry = resolve(path);
  const kind = await kindOf(entry);
  if (!kind) throw new Error(`${entry}: there is no such file or folder.`);
  await loadCodec();

  const report = new Report();
  const data = await (kind === 'folder' ? loadFromFolder : loadFromYaml)(entry, report);
  report.throwIfFaulty();
  if (data.train.length === 0) throw new Error(`${entry}: no images were found.`);

  const trainingPaths = new Set(data.train.map((sample) => sample.path));
  const shared = data.val.filter((sample) => trainingPaths.has(sample.path)).length;
  if (shared > 0)
    report.warn(entry, `${shared} validation images are also training images, so scores will be too high`);

  if (data.val.length === 0 && validationShare > 0 && data.train.length > 1) {
    const count = Math.min(data.train.length - 1, Math.ceil(data.train.length * validationShare));
    const heldOut = new Set(new Random(seed).shuffled(data.train).slice(0, count));
    data.val = data.train.filter((sample) => heldOut.has(sample));
    data.train = data.train.filter((sample) => !heldOut.has(sample));
    report.warn(entry, `there is no validation split, so ${count} training images were held out with seed ${seed}`);
  }
  return { ...data, warnings: report.warnings.sort() };
}
