import * as tf from '@tensorflow/tfjs';
import { boxArea, type ScoredBox, type Size } from '../boxes/box.js';
import { type NmsSettings, nonMaxSuppression } from '../boxes/nms.js';
import { compile, type CompiledModel, precisionRule } from '../compile/compile.js';
import type { Precision } from '../compile/webgpu/lower.js';
import { type RgbImage, stackImages } from '../data/image.js';
import { boxInSource, type Letterbox } from '../data/letterbox.js';
import type { DetectorInfo } from '../models/detector-info.js';
import { withDeviceErrors } from '../ops/webgpu/device.js';
import { range } from '../support/numbers.js';
import { option, Rule, type Rules } from '../support/options.js';
import { decodeHeads, readHeads } from './decode.js';
import { type Decoder, webgpuDecoder } from './webgpu-decode.js';

/** A letterboxed picture, and the way back to its source. */
export interface Frame {
  image: RgbImage;
  letterbox: Letterbox;
}

export interface FinderSettings extends NmsSettings {
  /** Runs the model through `compile`. Default true. */
  compile: boolean;
  /** As in `compile`. */
  precision: Precision;
}

export function finderRules(
  { classes }: DetectorInfo,
  defaults: Pick<NmsSettings, 'scoreThreshold' | 'iouThreshold' | 'multiLabel'>,
): Rules<FinderSettings> {
  const classIdRule = new Rule<number>(
    `a class id from 0 to ${classes.length - 1}`,
    (id) => Number.isInteger(id) && (id as number) in classes,
  );
  return {
    scoreThreshold: option.between(0, 1).default(defaults.scoreThreshold),
    iouThreshold: option.between(0, 1).default(defaults.iouThreshold),
    multiLabel: option.boolean().default(defaults.multiLabel),
    maxDetections: option.integer().default(300),
    classAgnostic: option.boolean().default(false),
    classIds: option.list(classIdRule).optional(),
    compile: option.boolean().default(true),
    precision: precisionRule,
  };
}

/** Enough for landscape, portrait and square pictures. Each shape holds its own copy of the weights. */
const MAX_SHAPES = 3;

/** Takes frames through a model to boxes. It compiles for each shape, and again when the weights change. */
export class BoxFinder {
  fallbackReason: string | undefined;
  private readonly compiled = new Map<string, CompiledModel>();
  /** Overlapping calls take turns, so that none replaces a compiled model that another is about to run. */
  private turn: Promise<unknown> = Promise.resolve();
  private disposed = false;

  constructor(
    private readonly model: tf.LayersModel,
    private readonly info: DetectorInfo,
    private readonly settings: FinderSettings,
  ) {
    if (!settings.compile) this.fallbackReason = 'compile is false';
  }

  async prepare(batchSize: number, { height, width }: Size): Promise<CompiledModel | undefined> {
    if (!this.settings.compile) return undefined;
    const inputShape = [batchSize, height, width, 3];
    const key = String(inputShape);
    if (this.compiled.get(key)?.isStale !== false) {
      const [oldest] = this.compiled.keys();
      if (this.compiled.has(key) || this.compiled.size === MAX_SHAPES) this.drop(this.compiled.has(key) ? key : oldest);
      this.compiled.set(key, await compile(this.model, { inputShape, precision: this.settings.precision }));
    }
    const compiled = this.compiled.get(key)!;
    this.fallbackReason = compiled.fallbackReason;
    return compiled;
  }

  /** Gives the boxes of frames of one size, each in the pixels of its source. */
  async find(frames: readonly Frame[]): Promise<ScoredBox[][]> {
    const { values, shape } = stackImages(frames.map(({ image }) => image));
    const decoding = this.turn.then(() => this.decodedRows(values, shape));
    this.turn = decoding.catch(() => {});
    return (await decoding).map((rows, index) =>
      nonMaxSuppression(rows, this.info.classes.length, this.settings)
        .map((found) => ({ ...found, box: boxInSource(found.box, frames[index].letterbox) }))
        // A box that lay wholly in the padding has been clipped to nothing.
        .filter(({ box }) => boxArea(box) > 0),
    );
  }

  dispose(): void {
    this.disposed = true;
    for (const key of this.compiled.keys()) this.drop(key);
  }

  private drop(key: string): void {
    this.compiled.get(key)!.dispose();
    this.compiled.delete(key);
  }

  private async decodedRows(values: Float32Array, shape: number[]): Promise<Float32Array[]> {
    const [batchSize, height, width] = shape;
    const decode = await this.decoder(batchSize);
    const compiled = this.disposed ? undefined : await this.prepare(batchSize, { height, width });
    if (this.disposed) {
      this.dispose();
      throw new Error('This detector has been disposed.');
    }
    return withDeviceErrors(() => {
      const heads = tf.tidy(() => {
        const images = tf.tensor(values, shape);
        return [compiled ? compiled.predict(images) : this.model.apply(images)].flat() as tf.Tensor[];
      });
      return decode(heads, this.settings.scoreThreshold).finally(() => tf.dispose(heads));
    });
  }

  private async decoder(batchSize: number): Promise<Decoder> {
    const { levels, classes } = this.info;
    if (tf.getBackend() === 'webgpu') return webgpuDecoder(levels, classes.length);
    return async (outputs, minScore) => {
      const heads = await readHeads(outputs, levels);
      return range(batchSize).map((image) => decodeHeads(heads, image, minScore));
    };
  }
}
