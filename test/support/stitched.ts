import { drawImage } from '../../src/data/augment-pixels.js';
import { blankImage } from '../../src/data/image.js';

/** Lays equal pictures out on a 6960×4640 photo. The pitch is no multiple of any tile's, so seams fall everywhere. */
export async function stitch(samples, pitch = 331) {
  const image = blankImage({ width: 6960, height: 4640 });
  const [columns, rows] = [image.width, image.height].map((side) => Math.floor(side / pitch));
  const used = samples.slice(0, columns * rows);
  const labels = [];
  for (const [index, { width, height, objects, readPixels }] of used.entries()) {
    const corner = [(index % columns) * pitch + 7, Math.floor(index / columns) * pitch + 5];
    const moved = (box) => box.map((edge, side) => edge + corner[side % 2]);
    drawImage(image, await readPixels(), moved([0, 0, width, height]));
    labels.push(...objects.map(({ box, classId }) => ({ classId, box: moved(box) })));
  }
  return { image, labels, used };
}
