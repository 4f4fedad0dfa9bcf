import type * as tf from '@tensorflow/tfjs';
import type { Scene } from '../data/augment.js';
import { plotConfusionMatrix } from '../metrics/plots/confusion-matrix.js';
import { plotF1Curve, plotPrCurve } from '../metrics/plots/curves.js';
import { plotLoss, plotMap } from '../metrics/plots/history.js';
import { messageOf } from '../support/errors.js';
import { type Folder, hostFor } from '../support/host.js';
import { saveToFolder } from '../weights/save-model.js';
import { batchPicture } from './batch-picture.js';
import { type Checkpoint, decodeCheckpoint } from './checkpoint.js';
import { historyToCsv } from './history-csv.js';
import type { Progress } from './reports.js';

const CHECKPOINT_FILE = 'checkpoint.safetensors';
const SETTINGS_FILE = 'settings.json';

/** The files of one run. One process at a time has it open. */
export class RunFolder {
  private constructor(
    private readonly folder: Folder,
    readonly close: () => Promise<void>,
  ) {}

  get path(): string {
    return this.folder.path;
  }

  static async open(path: string, resume: boolean): Promise<RunFolder> {
    const folder = hostFor('train: folder').openFolder(path);
    const names = await folder.list();
    if (names.length > 0 && !names.includes(SETTINGS_FILE) && !names.includes(CHECKPOINT_FILE))
      throw new Error(`train: ${folder.path} holds other files. Choose a new or empty folder.`);
    if (names.length > 0 && !resume)
      throw new Error(
        `train: ${folder.path} holds an earlier run. Choose another folder, or set resume to continue it.`,
      );
    const release = await folder.claim();
    if (!release) throw new Error(`train: another run is at work in ${folder.path}.`);
    return new RunFolder(folder, release);
  }

  async readCheckpoint(model: tf.LayersModel): Promise<Checkpoint | undefined> {
    const bytes = await this.folder.read(CHECKPOINT_FILE);
    try {
      return bytes && decodeCheckpoint(model, bytes);
    } catch (cause) {
      throw new Error(`${this.path}/${CHECKPOINT_FILE}: cannot be resumed (${messageOf(cause)}).`, { cause });
    }
  }

  writeSettings(settings: object): Promise<void> {
    return this.folder.write(SETTINGS_FILE, `${JSON.stringify(settings, null, 2)}\n`);
  }

  async writeBatch(scenes: readonly Scene[]): Promise<void> {
    await this.folder.write('batch.png', await hostFor('train: folder').encodePng(batchPicture(scenes)));
  }

  writeModel(name: 'best' | 'last', model: tf.LayersModel): Promise<void> {
    return saveToFolder(model, this.folder.at(name));
  }

  writeCheckpoint(pieces: readonly Uint8Array[]): Promise<void> {
    return this.folder.write(CHECKPOINT_FILE, pieces);
  }

  async writeReports({ history, metrics }: Progress): Promise<void> {
    const files = {
      'history.csv': historyToCsv(history),
      'loss.svg': plotLoss(history),
      ...(metrics && {
        'map.svg': plotMap(history),
        'pr-curve.svg': plotPrCurve(metrics),
        'f1-curve.svg': plotF1Curve(metrics),
        'confusion-matrix.svg': plotConfusionMatrix(metrics),
      }),
    };
    for (const [name, text] of Object.entries(files)) await this.folder.write(name, text);
  }
}
