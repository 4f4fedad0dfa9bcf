import { linkSync, mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import sharp from 'sharp';

/** File systems limit the links to one file. */
const LINKS = 1000;

/** Writes a YOLO dataset under `parent`, and returns its folder. The photos are links to one picture of soft noise. */
export async function writePhotos(parent, count, [width, height]) {
  const folder = mkdtempSync(join(parent, 'photos-'));
  for (const name of ['images', 'labels']) mkdirSync(join(folder, name));
  writeFileSync(join(folder, 'classes.txt'), 'mature\nimmature\n');
  const noise = { type: 'gaussian', mean: 128, sigma: 40 };
  const coarse = await sharp({ create: { width: width >> 3, height: height >> 3, channels: 3, noise } })
    .png()
    .toBuffer();
  const photo = await sharp(coarse).resize(width, height).jpeg({ quality: 90 }).toBuffer();

  const image = (index) => join(folder, 'images', `${index}.jpg`);
  for (let index = 0; index < count; index++) {
    if (index % LINKS === 0) writeFileSync(image(index), photo);
    else linkSync(image(index - (index % LINKS)), image(index));
    const rows = [0.2, 0.4, 0.6, 0.8].map((centre, row) => `${row % 2} ${centre} ${centre} 0.15 0.25\n`);
    writeFileSync(join(folder, 'labels', `${index}.txt`), rows.join(''));
  }
  return folder;
}
