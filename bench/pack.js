// Packs the benchmark, Node and the WebGPU runtimes for a host of the same platform that has no network.
//   npm run bench:pack, then there: tar -xf bench.tar.xz && bench-pack/run webgpu-full
import { cpSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { build } from 'esbuild';
import { cache, root, run } from '../scripts/backends/shell.js';

const pack = join(cache, 'bench-pack');
rmSync(pack, { recursive: true, force: true });
mkdirSync(pack, { recursive: true });

await build({
  absWorkingDir: root,
  entryPoints: ['bench/main.js', 'bench/contestants/*.js'],
  outdir: pack,
  bundle: true,
  platform: 'node',
  format: 'esm',
  tsconfigRaw: {},
  external: ['webgpu', 'sharp'],
  banner: {
    js: "import { createRequire as makeRequire } from 'node:module'; const require = makeRequire(import.meta.url);",
  },
});

const forThisPlatform = (path) => {
  const built = /(darwin|linux|win32)[-/](arm64|x64|universal)/.exec(path);
  return !built || (built[1] === process.platform && [process.arch, 'universal'].includes(built[2]));
};
const copy = (from, to) => cpSync(from, join(pack, to), { recursive: true, filter: forThisPlatform });
copy(process.execPath, 'node');
copy(join(root, 'bench/python'), 'python');
copy(join(root, 'node_modules/webgpu'), 'node_modules/webgpu');
for (const name of ['onnxruntime-node', 'onnxruntime-common'])
  copy(join(dirname(process.env.ONNXRUNTIME_PATH), '../..', name), `node_modules/${name}`);
writeFileSync(join(pack, 'package.json'), '{ "type": "module" }\n');
writeFileSync(
  join(pack, 'run'),
  '#!/bin/sh\ncd "$(dirname "$0")" && ONNXRUNTIME_PATH="$PWD/node_modules/onnxruntime-node" exec ./node main.js "$@"\n',
  { mode: 0o755 },
);
run('tar', ['-cJf', join(root, 'bench.tar.xz'), '-C', cache, 'bench-pack'], { env: { XZ_OPT: '-2 -T0' } });
console.log('Wrote bench.tar.xz');
