import { existsSync, mkdirSync, symlinkSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { attempt, cache, condaInstall, run } from './shell.js';

const probe = `
  const gpu = (await import('webgpu')).create([]);
  const adapter = await gpu.requestAdapter();
  if (!adapter) console.error('no WebGPU adapter was found');
  process.exit(adapter ? 0 : 1);
`;

const findAdapter = (env) => run(process.execPath, ['--input-type=module', '-e', probe], { env });

/** Makes sure that Dawn finds an adapter, in software if need be, and returns the environment that it needs. */
export function provideWebgpu() {
  const own = attempt(() => findAdapter({}));
  if (own.ok) return {};
  if (process.platform !== 'linux') throw new Error(own.reason);

  const driver = `share/vulkan/icd.d/lvp_icd.${process.arch === 'arm64' ? 'aarch64' : 'x86_64'}.json`;
  const loader = 'lib/libvulkan.so.1';
  const prefix = condaInstall('vulkan', ['mesa-lavapipe', 'libvulkan-loader'], loader);
  // A folder with the loader alone, so that the prefix's other libraries do not shadow the system's.
  const link = join(prefix, 'loader', basename(loader));
  mkdirSync(dirname(link), { recursive: true });
  if (!existsSync(link)) symlinkSync(join('..', loader), link);
  const env = {
    VK_ICD_FILENAMES: join(prefix, driver),
    LD_LIBRARY_PATH: [dirname(link), process.env.LD_LIBRARY_PATH].filter(Boolean).join(':'),
    XDG_RUNTIME_DIR: process.env.XDG_RUNTIME_DIR ?? cache,
  };
  findAdapter(env);
  return env;
}
