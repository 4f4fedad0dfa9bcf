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

  // The reference maps boxes back by the unrounded padding, which is right only where there was nothing to round.
  const isExact = ['width', 'height'].every(
    (side, axis) => 2 * [pad.left, pad.top][axis] + source[side] * reference.scale === frame[side],
  );
  const mapped = reference.boxesInOutput.flatMap((box) => boxInSource(box, letterbox));
  if (isExact && allowUpscale) expect(largestDifference(mapped, reference.boxesInInput.flat())).toBeLessThan(1e-9);

  if (!reference.hasPixels) return;
  const { data } = applyLetterbox({ ...source, data: stored[`${name}/input`].data }, letterbox, false);
  expect(largestDifference(data, stored[`${name}/output`].data)).toBeLessThanOrEqual(1);
});

test('the pixels that a picture really got map back to the whole of it, enlarged or not', () => {
  const side = fc.integer({ min: 1, max: 900 });
  fc.assert(
    fc.property(
      side,
      side,
      fc.boolean(),
      fc.constantFrom(32, undefined),
      (width, height, allowUpscale, minimalStride) => {
        const letterbox = planLetterbox({ width, height }, sizeOf([64, 96]), { allowUpscale, minimalStride });
        const framed = applyLetterbox({ width, height, data: new Uint8Array(width * height * 3) }, letterbox);
        const [first, last] = [framed.data.indexOf(0), framed.data.lastIndexOf(0)].map((at) => Math.floor(at / 3));
        const [left, top] = [first % framed.width, Math.floor(first / framed.width)];
        const [across, down] = [(last % framed.width) + 1 - left, Math.floor(last / framed.width) + 1 - top];
        const box = boxInSource([left + across / 4, top + down / 5, left + across / 2, top + 0.9 * down], letterbox);
        expect(largestDifference(box, [width / 4, height / 5, width / 2, 0.9 * height])).toBeLessThan(1e-9);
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
