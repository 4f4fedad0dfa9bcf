import { expect, test } from 'vitest';
import { inChromium } from '../support/browser.js';
import { describeUnless, unavailable } from '../support/needs.js';

async function readImages(backend) {
  const { createDetector, frameOf, perfectDetector, useBackend } = globalThis.page;
  await useBackend(backend, { wasmPath: '/wasm/' });
  const canvas = Object.assign(document.createElement('canvas'), { width: 240, height: 160 });
  const context = canvas.getContext('2d');
  context.fillRect(0, 0, 240, 160);
  Object.assign(context, { fillStyle: 'red' }).fillRect(181, 101, 40, 50);
  const url = URL.createObjectURL(await new Promise((resolve) => canvas.toBlob(resolve)));
  const results = [];
  for (const attributes of [
    { src: url },
    { srcset: `${url} 2x` },
    { srcset: `${url} 0.5x` },
    { sizes: '24px', srcset: `${url} 240w` },
  ]) {
    const image = Object.assign(new Image(), attributes);
    await image.decode();
    const scale = 240 / image.naturalWidth;
    if (backend === 'webgpu') {
      const frame = await frameOf(image, { imageSize: 128, antialias: true });
      results.push([scale * frame.letterbox.source.width, String(await frame.image.data())]);
      continue;
    }
    const detector = await createDetector(perfectDetector(), { imageSize: 128 });
    for (const tiles of [false, true])
      results.push((await detector.detect(image, { tiles })).map(({ box }) => box.map((edge) => edge * scale)));
  }
  return results;
}

describeUnless(unavailable.chromium, 'in headless Chromium', () => {
  test('an image with srcset is searched in all its pixels, and its boxes refer to its natural size', async () => {
    const box = [181, 101, 221, 151].map((edge) => expect.closeTo(edge, 1));
    expect(await inChromium(undefined, readImages, 'wasm')).toEqual(Array(8).fill([box]));
  });

  test('on webgpu, it gives the frame that the same file does as a plain image', async () => {
    const [plain, ...others] = await inChromium(undefined, readImages, 'webgpu');
    expect(others.map(([width, frame]) => [width, frame === plain[1]])).toEqual(Array(3).fill([240, true]));
  });
});
