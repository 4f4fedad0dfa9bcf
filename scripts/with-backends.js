// Sets up the backends that this machine can have, then runs Node with the environment that they need.
//   node scripts/with-backends.js [--tools] [--require-gpu] <arguments for node>
// --tools adds what only the tests and the benchmark need.
import { spawnSync } from 'node:child_process';
import { constants } from 'node:os';
import { provideChromium } from './backends/chromium.js';
import { provideOnnxruntime } from './backends/onnxruntime.js';
import { attempt } from './backends/shell.js';
import { provideTensorflow } from './backends/tensorflow.js';
import { provideWebgpu } from './backends/webgpu.js';

const args = process.argv.slice(2);
const takeFlag = (flag) => args[0] === flag && Boolean(args.shift());
const env = { ...process.env };
const unavailable = {};

const providers = { tensorflow: provideTensorflow, webgpu: provideWebgpu };
if (takeFlag('--tools')) Object.assign(providers, { chromium: provideChromium, onnxruntime: provideOnnxruntime });
if (takeFlag('--require-gpu')) env.REQUIRE_GPU = 'true';

for (const [name, provide] of Object.entries(providers)) {
  const result = attempt(provide);
  if (result.ok) {
    Object.assign(env, result.value);
  } else {
    unavailable[name] = result.reason;
    console.error(`${name} is not available: ${result.reason}`);
  }
}

// The tests read this to say why they skip.
env.UNAVAILABLE_BACKENDS = JSON.stringify(unavailable);
const { status, signal, error } = spawnSync(process.execPath, args, { env, stdio: 'inherit' });
if (error) throw error;
if (signal) console.error(`Node died of the signal ${signal}.`);
// A shell reports a signal in the same way.
process.exit(status ?? 128 + constants.signals[signal]);
