import fc from 'fast-check';
import { expect, test } from 'vitest';
import { sizeOf } from '../../src/boxes/box.js';
import { applyLetterbox, boxInSource, planLetterbox } from '../../src/data/letterbox.js';
import { resizeImage } from '../../src/data/resize.js';
import { fixture } from '../support/needs.js';
import { largestDifference, readJson, readSafetensors } from '../support/tensors.js';

const { cases, stride } = readJson(fixture('postprocess/letterbox.json'));
const stored = readSafetensors(fixture('postprocess/letterbox.safetensors'));

test.each(cases)('$name matches the reference', (reference) => {
  const { name, allowUpscale, pad } = reference;
  const source = sizeOf(reference.inputSize);
  const minimalStride = reference.minimalRectangle ? stride : undefined;
  const letterbox = planLetterbox(source, sizeOf(reference.targetSize), { allowUpscale, minimalStride });
  const frame = sizeOf(reference.outputSize);
  expect(letterbox).toEqual({
    source,
    frame,
    scale: reference.scale,
    resized: sizeOf(reference.resizedSize),
    left: pad.left,
    top: pad.top,
  });

  // The reference maps boxes back from the two sizes alone, so it assumes that the picture was enlarged to fit.
  const assumed = allowUpscale ? letterbox : planLetterbox(source, frame);
  const mapped = reference.boxesInOutput.flatMap((box) => boxInSource(box, assumed));
  expect(largestDifference(mapped, reference.boxesInInput.flat())).toBeLessThan(1e-9);

  if (!reference.hasPixels) return;
  const { data } = applyLetterbox({ ...source, data: stored[`${name}/input`].data }, letterbox, false);
  expect(largestDifference(data, stored[`${name}/output`].data)).toBeLessThanOrEqual(1);
});

test('a box comes back to within a pixel of the frame, enlarged or not', () => {
  const side = fc.integer({ min: 20, max: 900 });
  fc.assert(
    fc.property(
      side,
      side,
      fc.boolean(),
      fc.constantFrom(32, undefined),
      (width, height, allowUpscale, minimalStride) => {
        const letterbox = planLetterbox({ width, height }, sizeOf([256, 320]), { allowUpscale, minimalStride });
        const { scale, left, top } = letterbox;
        const box = [width / 4, height / 4, width / 2, height / 2];
        const inFrame = box.map((edge, i) => edge * scale + (i % 2 ? top : left));
        expect(largestDifference(boxInSource(inFrame, letterbox), box) * scale).toBeLessThanOrEqual(0.75);
      },
    ),
  );
});

test('reducing averages by area, where plain bilinear sampling skips pixels', () => {
  const image = { width: 4, height: 1, data: Uint8Array.from([200, 0, 0, 0].flatMap((grey) => [grey, grey, grey])) };
  expect([...resizeImage(image, sizeOf(1)).data]).toEqual([50, 50, 50]);
  expect([...resizeImage(image, sizeOf(1), false).data]).toEqual([0, 0, 0]);
  expect(resizeImage(image, sizeOf([1, 3])).data[0]).toBe(150);
});
