import * as tf from '@tensorflow/tfjs';
import { applyCorrections, AvgPoolGrad } from './corrections.js';
import { cpu } from './portable/eager.js';
import type { EagerTarget } from './target.js';
import { tensorflow } from './tensorflow/eager.js';
import { wasm } from './wasm/eager.js';
import { webgpu } from './webgpu/eager.js';

const targets: Record<string, EagerTarget | undefined> = { cpu, tensorflow, wasm, webgpu };
const other: EagerTarget = { rules: [], corrections: { AvgPoolGrad } };
const corrected = new Set<string>();

/**
 * Chosen at each call, so that it does not matter who set the backend, or when. Its stock kernels are corrected at the
 * first: that cannot be done on import, since the backend's package may be imported after ours.
 */
export function currentEagerTarget(): EagerTarget {
  const backend = tf.backend() && tf.getBackend();
  const target = targets[backend] ?? other;
  if (!corrected.has(backend)) applyCorrections(backend, target.corrections);
  corrected.add(backend);
  return target;
}
