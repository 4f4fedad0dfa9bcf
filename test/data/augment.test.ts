import fc from 'fast-check';
import { expect, test } from 'vitest';
import { augment } from '../../src/data/augment.js';
import { scaleHsv } from '../../src/data/colour.js';
import { ImageCache } from '../../src/data/image-cache.js';
import { Random } from '../../src/support/random.js';
import { COLOURS, rectangleSample } from '../support/scenes.js';

const frame = { width: 96, height: 64 };
const still = { scale: 0, translate: 0, hue: 0, saturation: 0, value: 0, flip: 0 };

test('boxes follow their pixels', async () => {
  let checked = 0;
  await fc.assert(
    fc.asyncProperty(fc.nat(), fc.constantFrom(1, 4), async (seed, count) => {
      const random = new Random(seed);
      const cache = new ImageCache(frame, 0);
      const samples = Array.from({ length: count }, (_, i) =>
        rectangleSample(seed + i, 40 + random.index(120), 40 + random.index(120)),
      );
      const tiles = await Promise.all(samples.map(async (sample) => ({ sample, image: await cache.read(sample) })));
      const { image, objects } = augment(tiles, frame, { ...still, scale: 0.5, translate: 0.2, flip: 0.5 }, random);
      const isColour = (x, y, classId) => {
        const at = (Math.floor(y) * frame.width + Math.floor(x)) * 3;
        return COLOURS[classId].every((value, channel) => Math.abs(image.data[at + channel] - value) < 30);
      };
      for (const {
        box: [x1, y1, x2, y2],
        classId,
      } of objects) {
        if (Math.min(x2 - x1, y2 - y1) < 6) continue;
        checked++;
        expect([isColour(x1 + 2, y1 + 2, classId), isColour(x2 - 2, y2 - 2, classId)]).toEqual([true, true]);
        if (count === 1 && x1 > 2) expect(isColour(x1 - 2, (y1 + y2) / 2, classId)).toBe(false);
        if (count === 1 && y2 < frame.height - 2) expect(isColour((x1 + x2) / 2, y2 + 2, classId)).toBe(false);
      }
    }),
  );
  expect(checked).toBeGreaterThan(40);
});

test('with every strength at 0, nothing changes', () => {
  const sample = rectangleSample(1, frame.width, frame.height);
  const { image, objects } = augment([{ sample, image: sample.readPixels() }], frame, still, new Random(1));
  expect([...image.data]).toEqual([...sample.readPixels().data]);
  expect(objects[0].box.map(Math.round)).toEqual(sample.objects[0].box);
});

test('HSV gains scale hue, saturation and value', () => {
  const scaled = (rgb, ...gains) => {
    const data = Uint8Array.from(rgb);
    scaleHsv({ data }, ...gains);
    return [...data];
  };
  expect(scaled([200, 200, 0], 2, 1, 1)).toEqual([0, 200, 0]);
  expect(scaled([200, 100, 0], 1, 0.5, 1)).toEqual([200, 150, 100]);
  expect(scaled([200, 100, 0], 1, 1, 2)).toEqual([255, 128, 0]);
  fc.assert(
    fc.property(
      fc.uint8Array({ minLength: 3, maxLength: 3 }),
      (rgb) => void expect(scaled(rgb, 1, 1, 1)).toEqual([...rgb]),
    ),
  );
});
