// What a run writes for people to look at, beside its plots.
import type { Box } from '../../boxes/box.js';
import type { Scene } from '../../data/augment.js';
import { drawImage } from '../../data/augment-pixels.js';
import { blankImage, outlineBox, type RgbImage } from '../../data/image.js';
import { type Cell, toCsv } from '../../support/text.js';
import type { EpochReport } from '../loop/reports.js';

type Columns = Record<string, (report: EpochReport) => Cell>;

/** Those after the epoch and the terms of the loss. */
const COLUMNS: Columns = {
  learning_rate: ({ learningRate }) => learningRate,
  precision: ({ validation }) => validation?.precision,
  recall: ({ validation }) => validation?.recall,
  f1: ({ validation }) => validation?.f1,
  map50: ({ validation }) => validation?.map50,
  map50_95: ({ validation }) => validation?.map50To95,
  seconds: ({ seconds }) => seconds,
  data_seconds: ({ dataSeconds }) => dataSeconds,
};

/** A row for each epoch, with unrounded figures. */
export function historyToCsv(history: readonly EpochReport[]): string {
  const terms = history.length > 0 ? Object.keys(history[0].loss) : ['box', 'obj', 'cls'];
  const columns: Columns = {
    epoch: ({ epoch }) => epoch,
    ...Object.fromEntries(terms.map((term) => [`${term}_loss`, ({ loss }: EpochReport) => loss[term]])),
    ...COLUMNS,
  };
  return toCsv([Object.keys(columns), ...history.map((report) => Object.values(columns).map((cell) => cell(report)))]);
}

const MAX_SCENES = 16;
const GAP = 4;

/** A batch as the model sees it, with its boxes. */
export function batchPicture(batch: readonly Scene[]): RgbImage {
  const scenes = batch.slice(0, MAX_SCENES);
  const { width, height } = scenes[0].image;
  const columns = Math.ceil(Math.sqrt(scenes.length));
  const rows = Math.ceil(scenes.length / columns);
  const sheet = blankImage({ width: columns * (width + GAP) - GAP, height: rows * (height + GAP) - GAP });
  sheet.data.fill(255);
  scenes.forEach(({ image, objects }, index) => {
    const corner = [(index % columns) * (width + GAP), Math.floor(index / columns) * (height + GAP)];
    const onSheet = (box: Box): Box => box.map((edge, side) => edge + corner[side % 2]) as Box;
    drawImage(sheet, image, onSheet([0, 0, width, height]));
    for (const { box, classId } of objects) outlineBox(sheet, { box: onSheet(box), classId }, 2);
  });
  return sheet;
}
