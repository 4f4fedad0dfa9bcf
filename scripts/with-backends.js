// Sets up the backends that this machine can have, then runs Node with the environment that they need.
//   node scripts/with-backends.js [--require-gpu] <arguments for node>
import { spawnSync } from 'node:child_process';
import { provideChromium } from './backends/chromium.js';
import { attempt } from './backends/shell.js';
import { provideTensorflow } from './backends/tensorflow.js';
import { provideWebgpu } from './backends/webgpu.js';

const providers = { tensorflow: provideTensorflow, webgpu: provideWebgpu, chromium: provideChromium };
const args = process.argv.slice(2);
const env = { ...process.env };
const unavailable = {};

if (args[0] === '--require-gpu') {
  args.shift();
  env.REQUIRE_GPU = 'true';
}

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
process.exit(spawnSync(process.execPath, args, { env, stdio: 'inherit' }).status ?? 1);
