import { resolve } from 'node:path';
import { rememberClasses } from '../../data/class-matching.js';
import type { Dataset, Sample } from '../../data/dataset.js';
import { faultAt, Report } from '../../data/formats/report.js';
import { sum } from '../../support/numbers.js';
import { option, type OptionsOf, resolveOptions } from '../../support/options.js';
import { Random } from '../../support/random.js';
import { rethrowAsFileError } from '../file-system.js';
import { loadCodec } from '../image-files.js';
import { checkImages, readSamples } from './read-samples.js';
import { listDataset } from './recognise.js';

export const loadDatasetOptions = {
  validationShare: option
    .between(0, 0.9)
    .default(0.2)
    .help('The share of the training images that is held out if the dataset has no validation split.'),
  seed: option.integer(0).default(0).help('Chooses the images that are held out.'),
  decodeAll: option
    .boolean()
    .optional()
    .help(
      'Decodes every image, which also finds damage in the middle of one. If left out, that is done where it takes only seconds.',
    ),
};

/** The options of `loadDataset`. @interface */
export type LoadDatasetOptions = OptionsOf<typeof loadDatasetOptions>;

const isQuickToDecode = (samples: readonly Sample[]): boolean =>
  samples.length <= 2000 && sum(samples.map(({ width, height }) => width * height)) <= 2 ** 30;

/** Reads a YOLO, Pascal VOC or COCO dataset, given its folder, its `data.yaml` or its JSON file. It never writes there. */
export async function loadDataset(path: string, options: LoadDatasetOptions = {}): Promise<Dataset> {
  const { validationShare, seed, decodeAll } = resolveOptions('loadDataset', options, loadDatasetOptions, {});
  const entry = resolve(path);
  await loadCodec();

  const report = new Report();
  const listing = await listDataset(entry, report).catch(rethrowAsFileError);
  let train = await readSamples(listing.train, report);
  let val = await readSamples(listing.val, report);
  const test = await readSamples(listing.test, report);
  const all = [...train, ...val, ...test];
  await checkImages(all, decodeAll ?? isQuickToDecode(all), report);
  report.throwIfFaulty();
  rememberClasses(all, [...listing.classes]);
  if (train.length === 0) throw faultAt(entry, 'no training images were found');

  const trainingPaths = new Set(train.map((sample) => sample.path));
  const shared = val.filter((sample) => trainingPaths.has(sample.path)).length;
  if (shared > 0)
    report.warn(entry, `${shared} validation images are also training images, so scores will be too high`);

  if (val.length === 0 && validationShare > 0 && train.length > 1) {
    const count = Math.min(train.length - 1, Math.ceil(train.length * validationShare));
    const heldOut = new Set(new Random(seed).shuffled(train).slice(0, count));
    val = train.filter((sample) => heldOut.has(sample));
    train = train.filter((sample) => !heldOut.has(sample));
    report.warn(entry, `there is no validation split, so ${count} training images were held out with seed ${seed}`);
  }
  return { classes: listing.classes, train, val, test, warnings: [...new Set(report.warnings)].sort() };
}
