import type { Size } from '../boxes/box.js';
import { currentHost, type WorkerPool } from '../support/host.js';
import { augment, type Scene, type SceneJob } from './augment.js';
import type { RgbImage } from './image.js';
import { resizeImage } from './resize.js';

export interface FileJob {
  path: string;
  labelledSize: Size;
  size: Size;
}

/** The tasks that can run on any thread. Node's workers also read files. */
export const portableTasks = {
  augment,
  resize: ({ image, size }: { image: RgbImage; size: Size }): RgbImage => resizeImage(image, size),
};

/** The pixel work of training: on worker threads where there are any, and otherwise on this one. */
export class PictureTasks {
  private readonly pool?: WorkerPool;

  constructor(workers?: number) {
    if (workers !== 0) this.pool = currentHost()?.startPictureWorkers(workers);
  }

  async augment(job: SceneJob): Promise<Scene> {
    return this.pool ? (this.pool.run('augment', job) as Promise<Scene>) : augment(job);
  }

  async resize(image: RgbImage, size: Size): Promise<RgbImage> {
    const { width, height, data } = image;
    if (!this.pool || (width === size.width && height === size.height)) return resizeImage(image, size);
    return this.pool.run('resize', { image: { width, height, data }, size }) as Promise<RgbImage>;
  }

  /** Undefined without worker threads. */
  readFile(job: FileJob): Promise<RgbImage> | undefined {
    return this.pool?.run('readFile', job) as Promise<RgbImage> | undefined;
  }

  /** A copy to keep, which threads can read without copying it again. */
  share({ width, height, data: source }: RgbImage): RgbImage {
    const data = new Uint8Array(new (this.pool ? SharedArrayBuffer : ArrayBuffer)(source.length));
    data.set(source);
    return { width, height, data };
  }

  async close(): Promise<void> {
    await this.pool?.close();
  }
}
