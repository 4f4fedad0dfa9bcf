import * as tf from '@tensorflow/tfjs';
import { portableKernels } from './portable/index.js';
import type { Kernels } from './portable/kernels.js';
import { correctStockKernels } from './stock/index.js';
import { tensorflowKernels } from './tensorflow/index.js';
import { wasmKernels } from './wasm/index.js';
import { webgpuKernels } from './webgpu/kernels/index.js';

const tuned: Record<string, Kernels | undefined> = {
  tensorflow: tensorflowKernels,
  wasm: wasmKernels,
  webgpu: webgpuKernels,
};

/** Chosen at each call, so that it does not matter who set the backend, or when. */
export function currentKernels(): Kernels {
  correctStockKernels();
  return tuned[tf.getBackend()] ?? portableKernels;
}
