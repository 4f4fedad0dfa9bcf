import { augment, type Scene, type Tile } from '../data/augment.js';
import type { Sample } from '../data/dataset.js';
import type { ImageCache } from '../data/image-cache.js';
import { range } from '../support/numbers.js';
import { deriveSeed, Random } from '../support/random.js';
import type { TrainSettings } from './settings.js';

/**
 * One epoch's augmented batches. Every batch is full: the last is topped up from the first, since batch norm
 * learns badly from a remainder of one or two. Each picture has its own seed, so none depends on those before it.
 */
export async function* epochBatches(
  samples: readonly Sample[],
  cache: ImageCache,
  epoch: number,
  settings: TrainSettings,
): AsyncGenerator<Scene[]> {
  const { seed, batchSize } = settings;
  const order = new Random(deriveSeed(seed, 'order', epoch)).shuffled(samples);
  const mosaicChance = epoch > settings.epochs - settings.mosaicFreeEpochs ? 0 : settings.augment.mosaic;

  for (let start = 0; start < order.length; start += batchSize) {
    const scenes: Scene[] = [];
    for (let position = start; position < start + batchSize; position++) {
      const random = new Random(deriveSeed(seed, 'augment', epoch, position));
      const others = random.chance(mosaicChance) ? range(3).map(() => order[random.index(order.length)]) : [];
      const tiles: Tile[] = [];
      for (const sample of random.shuffled([order[position % order.length], ...others])) {
        tiles.push({ sample, image: await cache.read(sample) });
      }
      scenes.push(augment(tiles, cache.frame, settings.augment, random));
    }
    yield scenes;
  }
}
