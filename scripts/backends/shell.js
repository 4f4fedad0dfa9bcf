import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('../..', import.meta.url));
/** Outside node_modules, so that downloads and builds outlive `npm ci`. */
export const cache = join(root, '.cache');

/** Runs a command quietly and returns its output, or throws with the end of it. */
export function run(command, args, { cwd = root, env = {} } = {}) {
  const result = spawnSync(command, args, {
    cwd,
    env: { ...process.env, ...env },
    encoding: 'utf8',
    maxBuffer: 2 ** 28,
    // npm is a batch file on Windows.
    shell: process.platform === 'win32' && command === 'npm',
  });
  if (result.status === 0) return result.stdout.trim();
  const output = result.error?.message ?? `${result.stdout}${result.stderr}`.trim().slice(-600);
  throw new Error(
    `${command} ${args[0]} ${result.signal ? `died of the signal ${result.signal}` : 'failed'}: ${output}`,
  );
}

export function attempt(action) {
  try {
    return { ok: true, value: action() };
  } catch (error) {
    return { ok: false, reason: error.message };
  }
}

export function findProgram(...names) {
  const folders = (process.env.PATH ?? '').split(delimiter);
  return names.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
}

/** Installs conda-forge packages under the cache, unless the file `proof` is already there. */
export function condaInstall(folder, specs, proof) {
  const prefix = join(cache, folder);
  if (existsSync(join(prefix, proof))) return prefix;
  const conda = findProgram('micromamba', 'mamba', 'conda');
  if (!conda) throw new Error(`installing ${specs.join(' and ')} needs micromamba, mamba or conda on the PATH`);
  console.error(`Installing ${specs.join(' and ')} from conda-forge...`);
  rmSync(prefix, { recursive: true, force: true });
  run(conda, ['create', '-y', '-q', '-p', prefix, '--override-channels', '-c', 'conda-forge', ...specs]);
  return prefix;
}

/** Installs one npm package, without its scripts, in a folder of its own. */
export function npmInstall(home, spec) {
  console.error(`Installing ${spec}...`);
  rmSync(home, { recursive: true, force: true });
  mkdirSync(home, { recursive: true });
  writeFileSync(join(home, 'package.json'), '{ "private": true }\n');
  run('npm', ['install', '--ignore-scripts', '--prefix', '.', spec], { cwd: home });
}
