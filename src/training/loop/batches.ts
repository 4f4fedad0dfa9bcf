import { chooseMosaics, type MosaicPiece, type Scene } from '../../data/augment.js';
import { type Sample, trainingTargets } from '../../data/dataset.js';
import type { ImageCache } from '../../data/image-cache.js';
import { range } from '../../support/numbers.js';
import { deriveSeed, Random } from '../../support/random.js';
import type { LearningSettings } from '../config/settings.js';

/** A batch goes to the threads twice, to be decoded and to be augmented, and each trip can take a step. */
const BATCHES_AHEAD = 4;

/**
 * A run's augmented batches, from `firstEpoch` on, prepared ahead of their use. Every batch is full: an epoch's last
 * is topped up from its first, since batch norm learns badly from a remainder of one or two. Each picture's seed
 * follows from its place in the run, so a resumed run needs no other random state.
 */
export class BatchStream {
  private readonly ready: Promise<Scene[]>[] = [];
  private readonly source: Iterator<Promise<Scene[]>, undefined>;

  constructor(
    private readonly samples: readonly Sample[],
    private readonly cache: ImageCache,
    private readonly settings: LearningSettings,
    firstEpoch: number,
  ) {
    this.source = this.batches(firstEpoch);
    for (let count = 0; count < BATCHES_AHEAD; count++) this.prepare();
  }

  get perEpoch(): number {
    return Math.ceil(this.samples.length / this.settings.batchSize);
  }

  peek(): Promise<Scene[]> {
    return this.ready[0];
  }

  next(): Promise<Scene[]> {
    this.prepare();
    return this.ready.shift()!;
  }

  private prepare(): void {
    const { value: batch } = this.source.next();
    if (!batch) return;
    // Its error belongs to the step that takes it, which may never come.
    batch.catch(() => {});
    this.ready.push(batch);
  }

  private *batches(firstEpoch: number): Generator<Promise<Scene[]>, undefined> {
    const { seed, epochs, batchSize } = this.settings;
    for (let epoch = firstEpoch; epoch <= epochs; epoch++) {
      const order = new Random(deriveSeed(seed, 'order', epoch)).shuffled(this.samples);
      for (let start = 0; start < order.length; start += batchSize) {
        yield Promise.all(range(batchSize).map((offset) => this.scene(order, epoch, start + offset)));
      }
    }
  }

  private async scene(order: readonly Sample[], epoch: number, position: number): Promise<Scene> {
    const { seed, epochs, mosaicFreeEpochs, augment } = this.settings;
    const settings = epoch > epochs - mosaicFreeEpochs ? { ...augment, mosaic: 0 } : augment;
    const random = new Random(deriveSeed(seed, 'choose', epoch, position));
    const piece = async (sample: Sample): Promise<MosaicPiece> => ({
      width: sample.width,
      height: sample.height,
      objects: trainingTargets(sample),
      image: await this.cache.read(sample),
    });
    const chosen = chooseMosaics(order[position % order.length], order, settings, random);
    const mosaics = await Promise.all(chosen.map((samples) => Promise.all(samples.map(piece))));
    const { frame, tasks } = this.cache;
    return tasks.augment({ mosaics, frame, settings, seed: deriveSeed(seed, 'augment', epoch, position) });
  }
}
