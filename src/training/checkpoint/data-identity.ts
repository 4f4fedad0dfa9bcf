// What a split holds, with no paths: the same data may lie elsewhere on another machine.
import { readSample, type Sample } from '../../data/dataset.js';
import { bytesOf, sha256 } from '../../support/bytes.js';
import { hostFor } from '../../support/host.js';

const shortHash = async (content: string | Uint8Array): Promise<string> => (await sha256(content)).slice(0, 16);

/** Sizes and labels. */
export async function describeSamples(samples: readonly Sample[] = []): Promise<string> {
  const labels = samples.map(({ width, height, objects }) => [
    width,
    height,
    objects.map(({ box, classId, crowd, difficult }) => [classId, ...box, ...(crowd || difficult ? [!crowd] : [])]),
  ]);
  return `${samples.length} images with labels ${await shortHash(JSON.stringify(labels))}`;
}

/** Hashes of a split's pictures. */
export interface Pictures {
  /** Files are hashed as they are, which is quick and does not depend on a decoder's version. */
  source: 'files' | 'pixels';
  all: string;
  /** Of a few pictures' pixels, by which files can be compared with pixels. */
  some: string;
}

/** How many pictures are read at once, and how many go into `some`. */
const FEW = 4;

async function hashEach(
  samples: readonly Sample[],
  read: (sample: Sample) => Promise<Uint8Array>,
  signal?: AbortSignal,
): Promise<string> {
  let hashes = '';
  for (let start = 0; start < samples.length; start += FEW) {
    signal?.throwIfAborted();
    const batch = samples.slice(start, start + FEW);
    hashes += (await Promise.all(batch.map((sample) => read(sample).then(shortHash)))).join('');
  }
  return shortHash(hashes);
}

// A copy, since shared memory cannot be hashed, and a reader may reuse its buffer.
const readPixels = async (sample: Sample): Promise<Uint8Array> =>
  new Uint8Array(bytesOf((await readSample(sample)).data));
const readFile = (sample: Sample): Promise<Uint8Array> => hostFor('A folder').readFile(sample.readPixels.file!);

export async function identifyPictures(samples: readonly Sample[] = [], signal?: AbortSignal): Promise<Pictures> {
  const areFiles = samples.every((sample) => sample.readPixels.file);
  const spread = samples.filter((_, index) => index % Math.ceil(samples.length / FEW) === 0);
  return {
    source: areFiles ? 'files' : 'pixels',
    all: await hashEach(samples, areFiles ? readFile : readPixels, signal),
    some: await hashEach(spread, readPixels, signal),
  };
}

/** Each argument has an entry for each split. */
export async function picturesDifference(
  stored: Record<string, Pictures>,
  current: Record<string, Pictures>,
  splits: Record<string, readonly Sample[] | undefined>,
): Promise<string | undefined> {
  for (const [split, before] of Object.entries(stored)) {
    const now = current[split];
    if (before.source === now.source ? before.all === now.all : before.some === now.some) continue;
    // A reader of the user's own may give other pixels each time, as one that augments does.
    if (now.source === 'files' || (await identifyPictures(splits[split])).all === now.all)
      return `the pictures of data.${split} have changed, though their labels have not`;
  }
  return undefined;
}
