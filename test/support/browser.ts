import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { basename, join } from 'node:path';
import { build } from 'esbuild';
import { chromium } from 'playwright-core';
import { root } from './needs.js';

const APP = `
  import * as tf from '@tensorflow/tfjs';
  import { createDetector, useBackend } from './src/index.ts';
  globalThis.detect = async (backend, image, options) => {
    const info = await useBackend(backend, { wasmPath: '/wasm/' });
    const detector = await createDetector(await tf.loadLayersModel('/model/model.json'), options);
    const detections = await detector.detect({ ...image, data: Uint8Array.from(image.data) });
    return { ...info, detections, fallbackReason: detector.fallbackReason };
  };`;

/** Loads a saved model in a minified page in headless Chromium, and detects with it there. */
export async function detectInChromium(modelFolder, backend, image, options) {
  const bundle = await build({
    stdin: { contents: APP, resolveDir: root },
    bundle: true,
    minify: true,
    format: 'esm',
    write: false,
  });
  const folders = { model: modelFolder, wasm: join(root, 'node_modules/@tensorflow/tfjs-backend-wasm/dist') };
  const server = createServer(async ({ url }, response) => {
    const send = (type, body) => response.writeHead(200, { 'content-type': type }).end(body);
    const folder = folders[url.split('/')[1]];
    if (folder)
      send(
        url.endsWith('.wasm') ? 'application/wasm' : 'application/octet-stream',
        await readFile(join(folder, basename(url))),
      );
    else if (url === '/app.js') send('text/javascript', bundle.outputFiles[0].contents);
    else send('text/html', '<script type="module" src="/app.js"></script>');
  });
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));

  // Chromium brings its own software driver, and must not be handed the libraries meant for Node.
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(LD_|VK_)/.test(name)));
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM_PATH,
    args: ['--enable-unsafe-webgpu'],
    env,
  });
  try {
    const page = await browser.newPage();
    await page.goto(`http://127.0.0.1:${server.address().port}/`);
    return await page.evaluate(
      (args) => globalThis.detect(...args),
      [backend, { ...image, data: [...image.data] }, options],
    );
  } finally {
    await browser.close();
    server.close();
  }
}
