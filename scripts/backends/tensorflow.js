import { existsSync, mkdirSync, readdirSync, realpathSync, rmSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { attempt, cache, condaInstall, npmInstall, root, run } from './shell.js';

const addonName = '@tensorflow/tfjs-node-gpu';
// The addon is no devDependency: its download would break `npm ci` on a closed network.
const home = join(cache, 'addon');
const addon = join(home, 'node_modules', addonName);
const condaLibstdcxx = join(addon, 'deps/lib/libstdc++.so.6');

function fetchAddon() {
  npmInstall(home, `${addonName}@4.22.0`);
  // Without its own copies, the addon finds the project's TensorFlow.js further up.
  const scope = join(addon, '..');
  for (const name of readdirSync(scope)) {
    if (join(scope, name) !== addon) rmSync(join(scope, name), { recursive: true });
  }
}

function buildAgainstCondaForge() {
  if (process.platform !== 'linux') throw new Error('libtensorflow could not be downloaded');
  const prefix = condaInstall('tensorflow', ['libtensorflow=2.19.1=cpu*'], 'lib/libtensorflow.so');
  const deps = join(addon, 'deps');
  rmSync(deps, { recursive: true, force: true });
  mkdirSync(deps);
  for (const folder of ['lib', 'include']) symlinkSync(join(prefix, folder), join(deps, folder));
  console.error('Building the addon...');
  run('npm', ['exec', '--no', '--', 'node-pre-gyp', 'rebuild', '--build-from-source'], { cwd: addon });
}

function linkIntoProject() {
  const link = join(root, 'node_modules', addonName);
  rmSync(link, { recursive: true, force: true });
  symlinkSync(addon, link, 'junction');
}

function load() {
  // conda-forge's libtensorflow needs a newer C++ library than most builds of Node load.
  const env = existsSync(condaLibstdcxx) ? { LD_PRELOAD: realpathSync(condaLibstdcxx) } : {};
  // As `useBackend` would, this shows Windows where the library is, and keeps clear of a card that may hang CUDA.
  const guards = { PATH: join(addon, 'deps/lib') + delimiter + process.env.PATH, CUDA_VISIBLE_DEVICES: '-1' };
  run(process.execPath, ['-e', 'require(process.argv[1])', addon], { env: { ...env, ...guards } });
  return env;
}

/** Makes the `tensorflow` backend loadable and returns the environment that it needs. */
export function provideTensorflow() {
  let loaded = attempt(load);
  if (!loaded.ok) {
    fetchAddon();
    if (!attempt(() => run('npm', ['run', 'install'], { cwd: addon })).ok) buildAgainstCondaForge();
    loaded = { value: load() };
  }
  if (!existsSync(join(root, 'node_modules', addonName))) linkIntoProject();
  return { TF_CPP_MIN_LOG_LEVEL: process.env.TF_CPP_MIN_LOG_LEVEL ?? '2', ...loaded.value };
}
