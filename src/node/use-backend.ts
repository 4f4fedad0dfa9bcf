import util from 'node:util';
import * as tf from '@tensorflow/tfjs';
import { type BackendInfo, type BackendName, chooseBackend } from '../backends/choose.js';
import { loadWasm, loadWebgpu } from '../backends/loaders.js';
import { messageOf, peerError } from '../support/errors.js';

async function loadTensorflow(): Promise<void> {
  // The addon calls these two, which Node 23 removed.
  Object.assign(util, { isNullOrUndefined: (value: unknown) => value == null, isArray: Array.isArray });
  if (tf.findBackendFactory('tensorflow')) return;
  const failures: unknown[] = [];
  for (const addon of ['@tensorflow/tfjs-node-gpu', '@tensorflow/tfjs-node']) {
    try {
      await import(addon);
      return;
    } catch (cause) {
      failures.push(cause);
    }
  }
  // An addon that is installed but broken is better news to pass on than one that is absent.
  const broken = failures.findIndex((cause) => !/Cannot find (package|module) '@tensorflow/.test(messageOf(cause)));
  const packageName = broken === 1 ? '@tensorflow/tfjs-node' : '@tensorflow/tfjs-node-gpu';
  throw peerError('The tensorflow backend', packageName, failures[Math.max(0, broken)]);
}

async function loadDawn(): Promise<void> {
  if (!globalThis.navigator?.gpu) {
    // libtensorflow exports a zstd of its own, and Mesa's drivers crash when their shader cache calls it.
    if (tf.findBackendFactory('tensorflow')) process.env.MESA_SHADER_CACHE_DISABLE ??= 'true';
    const dawn = await import('webgpu').catch((cause) => Promise.reject(peerError('WebGPU in Node', 'webgpu', cause)));
    Object.assign(globalThis, dawn.globals);
    // Node 20 has no `navigator`, and TensorFlow.js reads `userAgent` from any that it finds.
    globalThis.navigator ??= { userAgent: `Node.js/${process.versions.node}` } as Navigator;
    Object.defineProperty(navigator, 'gpu', { value: dawn.create([]), configurable: true });
  }
  await loadWebgpu();
}

/** Loads and selects a backend. 'auto' takes a real GPU if there is one, and otherwise the fastest use of the CPU. */
export function useBackend(name: Exclude<BackendName, 'webgl'> | 'auto' = 'auto'): Promise<BackendInfo> {
  return chooseBackend(name, { tensorflow: loadTensorflow, webgpu: loadDawn, wasm: loadWasm }, [
    { name: 'tensorflow', gpuOnly: true },
    { name: 'webgpu', gpuOnly: true },
    { name: 'tensorflow' },
    { name: 'wasm' },
  ]);
}
