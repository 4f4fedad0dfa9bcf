import * as tf from '@tensorflow/tfjs';
import { useBackend } from 'tfjs-detection-layers/node';
import { afterEach, beforeAll, beforeEach, expect } from 'vitest';
import { describeUnless, unavailable } from './needs.js';

export const ALL_BACKENDS = ['cpu', 'wasm', 'tensorflow', 'webgpu'];

/** The fastest backend here, for tests that are not about backends. */
export const FAST_BACKEND = unavailable.tensorflow ? 'wasm' : 'tensorflow';

/** Runs a suite on each backend. On WebGPU every op reaches a shader, and a validation error fails the test. */
export function describeBackends(names, suite) {
  for (const name of names) {
    describeUnless(unavailable[name], `on ${name}`, () => {
      beforeAll(async () => {
        await useBackend(name);
        if (name === 'webgpu') tf.env().set('WEBGPU_CPU_FORWARD', false);
      });
      if (name === 'webgpu') {
        beforeEach(() => void tf.backend().device.pushErrorScope('validation'));
        afterEach(async () => {
          // Reading a result flushes the queue.
          const probe = tf.neg([1]);
          await probe.data();
          probe.dispose();
          expect((await tf.backend().device.popErrorScope())?.message).toBeUndefined();
        });
      }
      suite(name);
    });
  }
}
