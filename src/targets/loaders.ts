// Each import stands inside its own `try`, which tells bundlers that the package may be absent.
import * as tf from '@tensorflow/tfjs';
import { peerError } from '../support/errors.js';

export async function loadWebgpu(): Promise<void> {
  if (tf.findBackendFactory('webgpu')) return;
  if (!(await globalThis.navigator?.gpu?.requestAdapter({ powerPreference: 'high-performance' }))) {
    throw new Error('The webgpu backend found no WebGPU adapter.');
  }
  try {
    await import('@tensorflow/tfjs-backend-webgpu');
  } catch (cause) {
    throw peerError('The webgpu backend', '@tensorflow/tfjs-backend-webgpu', cause);
  }
  if (!tf.findBackendFactory('webgpu')) {
    throw new Error('@tensorflow/tfjs-backend-webgpu was imported before WebGPU was there. Let useBackend import it.');
  }
}

export async function loadWasm(wasmPath?: string): Promise<void> {
  try {
    const { setWasmPaths } = await import('@tensorflow/tfjs-backend-wasm');
    // Setting the path throws once the backend has started.
    if (wasmPath && !tf.engine().registry.wasm) setWasmPaths(wasmPath);
  } catch (cause) {
    throw peerError('The wasm backend', '@tensorflow/tfjs-backend-wasm', cause);
  }
}
