// Generated pictures of fruit among leaves, so that the example needs no download.
import sharp from 'sharp';
import type { Box, Dataset, LabelledBox, Sample } from 'tfjs-detection-layers';

const SIDE = 192;
const FRUIT = [
  { name: 'unripe', hue: 75 },
  { name: 'turning', hue: 38 },
  { name: 'ripe', hue: 2 },
];

function seededRandom(seed: number): (min: number, max: number) => number {
  return (min, max) => min + ((max - min) * (seed = (seed * 48271) % 2147483647)) / 2147483647;
}

async function drawScene(between: (min: number, max: number) => number): Promise<Sample> {
  const leaf = (): string =>
    `<ellipse rx="${between(14, 34)}" ry="${between(4, 10)}" fill="hsl(${between(95, 145)}, 45%, ${between(14, 38)}%)"
      transform="translate(${between(0, SIDE)} ${between(0, SIDE)}) rotate(${between(0, 180)})"/>`;
  const shapes = Array.from({ length: 70 }, leaf);

  const objects: LabelledBox[] = [];
  for (let tries = between(2, 7); tries > 0; tries--) {
    const rx = between(11, 27);
    const ry = rx * between(0.8, 1.3);
    const [x, y] = [between(rx, SIDE - rx), between(ry, SIDE - ry)];
    const box: Box = [x - rx, y - ry, x + rx, y + ry];
    if (objects.some(({ box: b }) => b[0] < box[2] && box[0] < b[2] && b[1] < box[3] && box[1] < b[3])) continue;
    const classId = Math.floor(between(0, FRUIT.length));
    objects.push({ box, classId });
    shapes.push(
      `<ellipse cx="${x}" cy="${y}" rx="${rx}" ry="${ry}" fill="hsl(${FRUIT[classId].hue + between(0, 8)}, 80%, ${between(42, 56)}%)"/>`,
      `<circle cx="${x - rx / 3}" cy="${y - ry / 3}" r="${rx / 4}" fill="white" opacity="0.35"/>`,
    );
  }

  const svg = `<svg width="${SIDE}" height="${SIDE}"><rect width="100%" height="100%" fill="#22301c"/>${shapes.join('')}</svg>`;
  const data = await sharp(Buffer.from(svg)).removeAlpha().raw().toBuffer();
  return { width: SIDE, height: SIDE, objects, readPixels: () => ({ width: SIDE, height: SIDE, data }) };
}

export async function generateScenes(): Promise<Dataset> {
  const between = seededRandom(20231105);
  const scenes: Sample[] = [];
  while (scenes.length < 360) scenes.push(await drawScene(between));
  return {
    classes: FRUIT.map(({ name }) => name),
    train: scenes.slice(60),
    val: scenes.slice(0, 60),
    test: [],
    warnings: [],
  };
}
