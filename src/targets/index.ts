import * as tf from '@tensorflow/tfjs';
import { extendEagerTarget } from './eager.js';
import { portable } from './portable/target.js';
import type { Target } from './target.js';
import { tensorflow } from './tensorflow/target.js';
import { wasm } from './wasm/target.js';
import { webgl } from './webgl/target.js';
import { webgpu } from './webgpu/target.js';

const targets: Record<string, Target | undefined> = { tensorflow, wasm, webgl, webgpu };

for (const [backend, target] of Object.entries(targets)) if (target?.eager) extendEagerTarget(backend, target.eager);

export const targetOf = (backend: string): Target => targets[backend] ?? portable;

export const currentTarget = (): Target => targetOf(tf.getBackend());

/** Calls `issue`, and rejects if the device refuses any command that it gives before its first await. */
export async function withDeviceErrors<T>(issue: () => T | Promise<T>): Promise<T> {
  const target = currentTarget();
  return target.checked ? target.checked(issue) : issue();
}
