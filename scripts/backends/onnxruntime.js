import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { cache, npmInstall } from './shell.js';

/** The tests' and the benchmark's independent runtime. Its install script, which fetches CUDA files, is not needed. */
export function provideOnnxruntime() {
  const home = join(cache, 'onnxruntime');
  const entry = join(home, 'node_modules/onnxruntime-node/dist/index.js');
  if (!existsSync(entry)) npmInstall(home, 'onnxruntime-node@1.31');
  return { ONNXRUNTIME_PATH: entry };
}
