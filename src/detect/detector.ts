import type * as tf from '@tensorflow/tfjs';
import { boundsOf, type Box, type ImageSize, type ScoredBox, sizeOf } from '../boxes/box.js';
import type { NmsSettings } from '../boxes/nms.js';
import { describeDetector, type DetectorInfo, imageSizeRule } from '../models/detector-info.js';
import { option, readOptions, signalRule } from '../support/options.js';
import { checkWeights } from '../weights/model-weights.js';
import { BoxFinder, type Search } from './box-finder.js';
import { type Frame, frameOf, framePixels, type Framing } from './frames.js';
import { type Candidates, selectBoxes, selectFromTiles, type TileCandidates } from './scan.js';
import { finderRules, type FinderSettings, selectionRules } from './settings.js';
import { type ImageSource, isTensor, pictureOf, tensorPixels } from './sources.js';
import { cropImage, planTiles, readTileOptions, type TileOptions } from './tiles.js';

/** An object that was found, with its class's name as `label`. */
export interface Detection extends ScoredBox {
  label: string;
}

interface DetectorSettings extends FinderSettings {
  /** Default: the size that the model was trained at, or 640 for a new one. */
  imageSize: ImageSize;
  /** Reduces pictures by area averaging, which scores better than plain bilinear sampling. Default true. */
  antialias: boolean;
  /** Pads only to the next multiple of the stride, not to the whole `imageSize`. Default false. */
  minimalRectangle: boolean;
  /** Enlarges pictures that are smaller than `imageSize`. Default true. */
  allowUpscale: boolean;
  /** How many pictures of a list, or tiles, go through the model at once. Default 4. */
  batchSize: number;
}

/**
 * The options of `createDetector`.
 * @interface
 */
export type DetectorOptions = Partial<DetectorSettings>;

/**
 * Which boxes to report. Each defaults to the detector's own.
 * @interface
 */
export type SelectOptions = Partial<NmsSettings>;

/** The options of one call to a detector. */
export interface DetectOptions extends SelectOptions {
  /** Looks at overlapping tiles, for objects that would be too small in the reduced picture. */
  tiles?: boolean | TileOptions;
  /** Ends the work after the current batch, with the signal's reason as the error. */
  signal?: AbortSignal;
}

/** A picture that the model has looked at. Boxes can be selected from it again and again, without the model. */
export interface Scan {
  /** It finds nothing below the score threshold that the scan was made with. */
  select(options?: SelectOptions): Detection[];
}

/** Finds objects in pictures. `createDetector` makes one. */
export class Detector {
  private readonly finder: BoxFinder;
  private readonly framing: Framing;

  private constructor(
    model: tf.LayersModel,
    private readonly info: DetectorInfo,
    private readonly settings: DetectorSettings,
  ) {
    this.finder = new BoxFinder(model, info, settings);
    this.framing = { ...settings, minimalStride: settings.minimalRectangle ? info.stride : undefined };
    // So that they can be passed around on their own.
    this.detect = this.detect.bind(this);
    this.dispose = this.dispose.bind(this);
  }

  /** @internal */
  static async create(model: tf.LayersModel, options: DetectorOptions): Promise<Detector> {
    const info = describeDetector(model);
    const settings = readOptions<DetectorSettings>('createDetector', options, {
      ...finderRules(info, { scoreThreshold: 0.25, iouThreshold: 0.45, multiLabel: false }),
      imageSize: imageSizeRule(info),
      antialias: option.boolean().default(true),
      minimalRectangle: option.boolean().default(false),
      allowUpscale: option.boolean().default(true),
      batchSize: option.integer().default(4),
    });
    await checkWeights('createDetector', model);
    const detector = new Detector(model, info, settings);
    // With minimal rectangles, the shapes are not known until the pictures come.
    if (!settings.minimalRectangle) await detector.finder.prepare(1, sizeOf(settings.imageSize));
    return detector;
  }

  /** The classes' names, by id. */
  get classes(): readonly string[] {
    return this.info.classes;
  }

  /** Why the model runs op by op and not compiled, if it does. */
  get fallbackReason(): string | undefined {
    return this.finder.fallbackReason;
  }

  /** Gives boxes in the picture's own pixels, by falling score. A list or a batch gives a list for each picture. */
  detect(sources: readonly ImageSource[] | tf.Tensor4D, options?: DetectOptions): Promise<Detection[][]>;
  detect(source: ImageSource, options?: DetectOptions): Promise<Detection[]>;
  async detect(
    source: ImageSource | readonly ImageSource[] | tf.Tensor4D,
    options?: DetectOptions,
  ): Promise<Detection[] | Detection[][]> {
    const isBatch = isTensor(source) && source.rank === 4;
    if (!isBatch && !Array.isArray(source)) return (await this.scan(source as ImageSource, options)).select();
    const scans = await this.scanAll(isBatch ? await tensorPixels(source) : (source as ImageSource[]), options);
    return scans.map((scan) => scan.select());
  }

  /** Runs the model alone, and leaves the choice of thresholds for later. */
  async scan(source: ImageSource, options?: DetectOptions): Promise<Scan> {
    return (await this.scanAll([source], options))[0];
  }

  /** Frees the compiled form of the model. */
  dispose(): void {
    this.finder.dispose();
  }

  private async scanAll(sources: readonly ImageSource[], options?: DetectOptions): Promise<Scan[]> {
    const { classes } = this.info;
    const { tiles, signal, ...settings } = readOptions('detect', options, {
      ...selectionRules(this.info, this.settings),
      tiles: option.boolean().or(option.object<TileOptions>()).default(false),
      signal: signalRule,
    });
    const search = { scoreThreshold: settings.scoreThreshold, signal };
    const scanOf = (select: (own: NmsSettings) => ScoredBox[]): Scan => ({
      select: (own) =>
        select(readOptions('select', own, selectionRules(this.info, settings))).map((found) => ({
          ...found,
          label: classes[found.classId],
        })),
    });

    if (!tiles) {
      const candidates = await this.look(sources, (source) => frameOf(source, this.framing), search);
      return candidates.map((one) => scanOf((own) => selectBoxes(one, classes.length, own)));
    }
    const tiling = readTileOptions(tiles === true ? {} : tiles, this.settings.imageSize);
    const scans: Scan[] = [];
    for (const source of sources) {
      const { image, size: stated } = await pictureOf(source);
      const size = { width: image.width, height: image.height };
      const scales = [stated.width / size.width, stated.height / size.height];
      const restate = (found: ScoredBox): ScoredBox => ({
        ...found,
        box: found.box.map((edge, side) => edge * scales[side % 2]) as Box,
      });
      const regions = planTiles(size, tiling);
      if (tiling.wholeImage && regions.length > 1) regions.push(boundsOf(size));
      const onBatch = (done: number): unknown => tiling.onProgress({ done, total: regions.length });
      const candidates = await this.look(
        regions,
        (region) => framePixels(cropImage(image, region), this.framing),
        search,
        onBatch,
      );
      const seen = candidates.map((one, index): TileCandidates => ({ ...one, region: regions[index] }));
      scans.push(scanOf((own) => selectFromTiles(seen, size, classes.length, own).map(restate)));
    }
    return scans;
  }

  /** Frames are made a batch at a time, so that a long list takes no more memory than a short one. */
  private async look<Item>(
    items: readonly Item[],
    toFrame: (item: Item) => Frame | Promise<Frame>,
    search: Search,
    onBatch?: (done: number) => unknown,
  ): Promise<Candidates[]> {
    const batchSize = items.length === 1 || this.settings.minimalRectangle ? 1 : this.settings.batchSize;
    const candidates: Candidates[] = [];
    while (candidates.length < items.length) {
      const making = items.slice(candidates.length, candidates.length + batchSize).map(async (item) => toFrame(item));
      try {
        for (const one of await this.finder.find(await Promise.all(making), batchSize, search)) candidates.push(one);
      } finally {
        for (const made of await Promise.allSettled(making))
          if ('value' in made && isTensor(made.value.image)) made.value.image.dispose();
      }
      await onBatch?.(candidates.length);
    }
    return candidates;
  }
}

/** Wraps a model with letterboxing, decoding and non-maximum suppression. The model stays the caller's to dispose. */
export function createDetector(model: tf.LayersModel, options: DetectorOptions = {}): Promise<Detector> {
  return Detector.create(model, options);
}
