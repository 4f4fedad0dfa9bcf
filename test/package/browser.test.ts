import { build } from 'esbuild';
import { createDetector, train } from 'tfjs-detection-layers';
import { saveModel } from 'tfjs-detection-layers/node';
import { expect, test } from 'vitest';
import { describeBackends, FAST_BACKEND } from '../support/backends.js';
import { detectInChromium } from '../support/browser.js';
import { expectSameDetections } from '../support/detections.js';
import { temporaryFolder } from '../support/folders.js';
import { describeUnless, root, unavailable } from '../support/needs.js';
import { rectangleData } from '../support/scenes.js';
import { smallDetector } from '../support/small-detector.js';

describeUnless(unavailable.chromium, 'in headless Chromium', () => {
  describeBackends([FAST_BACKEND], () => {
    test('a saved model gives the boxes that Node gives, on webgpu and on wasm', async () => {
      const data = rectangleData(48, 1);
      const model = smallDetector();
      await train(
        model,
        { ...data, val: [] },
        { epochs: 15, imageSize: 64, batchSize: 8, learningRate: 0.01, seed: 1 },
      );
      const folder = temporaryFolder();
      await saveModel(model, folder);
      const options = { scoreThreshold: 0.01, maxDetections: 5 };
      const image = data.val[0].readPixels();
      const expected = await (await createDetector(model, options)).detect(image);

      for (const backend of ['webgpu', 'wasm']) {
        const result = await detectInChromium(folder, backend, image, options);
        expect([result.backend, result.fallbackReason]).toEqual([backend, undefined]);
        expectSameDetections(result.detections, expected);
      }
    });
  });
});

async function bundledFiles(contents) {
  const { metafile } = await build({
    stdin: { contents, resolveDir: root },
    bundle: true,
    format: 'esm',
    write: false,
    metafile: true,
    external: ['@tensorflow/*'],
  });
  const [{ inputs, imports }] = Object.values(metafile.outputs);
  return [...Object.keys(inputs).filter((file) => inputs[file].bytesInOutput > 0), ...imports.map(({ path }) => path)];
}

test('a bundle of the metrics holds no TensorFlow.js', async () => {
  const files = await bundledFiles("export * from './src/metrics/index.ts';");
  expect(files).toContain('src/metrics/match.ts');
  expect(files.filter((file) => /tensorflow|node_modules/.test(file))).toEqual([]);
});

test('a bundle of one layer registers all of them, and holds nothing of training or compiling', async () => {
  const files = await bundledFiles("export { cbam } from './src/index.ts';");
  expect(files).toContain('src/models/register.ts');
  expect(files.filter((file) => /training|compile|node_modules|backend-/.test(file))).toEqual([]);
});
