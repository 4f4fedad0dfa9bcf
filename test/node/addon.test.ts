// Each case lays out the addon as its install script does on some machine, and scripts how it behaves there.
import { chmodSync } from 'node:fs';
import { createRequire } from 'node:module';
import { delimiter, join } from 'node:path';
import { expect, test } from 'vitest';
import { temporaryFolder } from '../support/folders.js';
import { inFreshProcess } from '../support/fresh-process.js';
import { describeUnless, unavailable } from '../support/needs.js';

const GPU = 'node_modules/@tensorflow/tfjs-node-gpu';
const CPU = 'node_modules/@tensorflow/tfjs-node';

/** A built addon, which runs `code` and then is the real one on the CPU. */
const built = (folder, code = '') => ({
  [`${folder}/package.json`]: '{}',
  [`${folder}/lib/napi-v8/tfjs_binding.node`]: '',
  [`${folder}/index.js`]: `
    const { env } = process;
    const hang = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
    ${code}
    module.exports = require(${JSON.stringify(createRequire(import.meta.url).resolve('@tensorflow/tfjs-node-gpu'))});`,
});
const unbuilt = { [`${GPU}/package.json`]: '{}', [`${GPU}/index.js`]: 'throw new Error("No binding.")' };
const withCard = (code) => ({
  ...built(GPU, `if (env.CUDA_VISIBLE_DEVICES !== '-1') { ${code} }`),
  'nvidia-smi': '#!/bin/sh\necho "GPU 0: NVIDIA"\n',
});

/** What `useBackend` gives in a project of these files, on a machine with no other GPU. */
function choose(files, { name = 'auto', trialSeconds = 120, before = '' } = {}) {
  const folder = temporaryFolder(files);
  if (files['nvidia-smi']) chmodSync(join(folder, 'nvidia-smi'), 0o755);
  return inFreshProcess(`
    import { Addon } from './src/node/addon.js';
    import { useBackendWith } from './src/node/use-backend.js';
    process.env.PATH = ${JSON.stringify(folder + delimiter)} + process.env.PATH;
    delete process.env.CUDA_VISIBLE_DEVICES;
    globalThis.navigator ??= { userAgent: 'Node.js' };
    navigator.gpu = { requestAdapter: async () => null };
    ${before}
    const info = await useBackendWith(new Addon(${JSON.stringify(join(folder, 'main.js'))}, ${trialSeconds}), '${name}');
    console.log(JSON.stringify({ ...info, visible: process.env.CUDA_VISIBLE_DEVICES }));`);
}

const lacking = unavailable.tensorflow ?? (process.platform === 'win32' && 'its nvidia-smi is a shell script');

describeUnless(lacking, 'the addon', () => {
  test.each(['deps/lib', `lib/napi-v${process.versions.napi}`])(
    'loads on Windows with its library in %s',
    async (home) => {
      // Windows looks beside the binding, and then along the PATH.
      const search = `
      const folders = [__dirname + '/lib/napi-v8', ...env.PATH.split(require('node:path').delimiter)];
      if (!folders.some((folder) => require('node:fs').existsSync(folder + '/tensorflow.dll')))
        throw new Error('The specified module could not be found.');`;
      const files = { ...built(GPU, search), [`${GPU}/${home}/tensorflow.dll`]: '' };
      expect((await choose(files, { name: 'tensorflow' })).backend).toBe('tensorflow');
    },
  );

  test('is passed over if its install script was blocked, with the commands that run it', async () => {
    const { backend, skipped } = await choose(unbuilt);
    expect(backend).toBe('wasm');
    expect(skipped.tensorflow).toMatch(/install-scripts approve @tensorflow\/tfjs-node-gpu.*npm rebuild/);
  });

  test("is taken from the CPU's package if only that was built, whatever the card", async () => {
    const files = { ...withCard(''), ...built(CPU), ...unbuilt };
    delete files[`${GPU}/lib/napi-v8/tfjs_binding.node`];
    expect((await choose(files)).backend).toBe('tensorflow');
  });

  test('is not loaded by an emulated Node', async () => {
    const before = `
      (await import('node:os')).default.cpus = () => [{ model: 'VirtualApple @ 2.50GHz' }];
      (await import('node:module')).syncBuiltinESMExports();
      Object.defineProperty(process, 'arch', { value: 'x64' });`;
    const { backend, skipped } = await choose(built(GPU, "process.kill(process.pid, 'SIGILL');"), { before });
    expect([backend, skipped.tensorflow]).toEqual(['wasm', expect.stringContaining('emulated on VirtualApple')]);
  });

  const warning =
    'W gpu_device.cc:1943] TensorFlow was not built with CUDA kernel binaries compatible with compute capability 12.0. ' +
    'CUDA kernels will be jit-compiled from PTX, which could take 30 minutes or longer.';
  test.each([
    [
      'is too new',
      `console.error('${warning}'); hang();`,
      "The card, of compute capability 12.0, is newer than TensorFlow's CUDA.",
    ],
    ['hangs', 'hang();', 'A trial of CUDA did not finish in 0.2 s.', 0.2],
    ['crashes', "process.kill(process.pid, 'SIGTERM'); hang();", 'A trial of CUDA failed (SIGTERM).'],
    ['throws', "throw new Error('No algorithm worked!');", 'A trial of CUDA failed (Error: No algorithm worked!).'],
    ['passes its trial', '', undefined],
  ])('still loads beside a card that %s', async (_, code, reason, trialSeconds) => {
    const { backend, skipped, visible } = await choose(withCard(code), { trialSeconds });
    expect([backend, skipped.tensorflow, visible]).toEqual(['tensorflow', reason, undefined]);
  });
});
