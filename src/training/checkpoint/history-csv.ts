import { type Cell, toCsv } from '../../support/csv.js';
import type { EpochReport } from '../loop/reports.js';

const COLUMNS: Record<string, (report: EpochReport) => Cell> = {
  epoch: ({ epoch }) => epoch,
  box_loss: ({ loss }) => loss.box,
  obj_loss: ({ loss }) => loss.obj,
  cls_loss: ({ loss }) => loss.cls,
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
  return toCsv([Object.keys(COLUMNS), ...history.map((report) => Object.values(COLUMNS).map((cell) => cell(report)))]);
}
