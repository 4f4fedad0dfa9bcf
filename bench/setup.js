import * as tf from '@tensorflow/tfjs';
import { createModel, presets } from 'tfjs-detection-layers';
import { useBackend } from 'tfjs-detection-layers/node';
import { settings } from './measure.js';
import { stockTwin } from './stock-twin.js';

const { backend, preset, spec, width, size, batch, route } = settings;
export const inputShape = [batch, size, size, 3];

export function buildModel() {
  if (spec) return createModel({ ...spec, seed: 1 });
  if (route !== 'stock') return createModel({ ...presets[preset], classes: 2, width, seed: 1 });
  // tf.layers has no coordinate attention and no weighted concat, so the stock network is spared them.
  const model = createModel({ ...presets[preset], attention: 'none', fusion: 'concat', classes: 2, width, seed: 1 });
  const twin = stockTwin(model, inputShape);
  model.dispose();
  return twin;
}

export function randomPixels() {
  return Float32Array.from({ length: tf.util.sizeFromShape(inputShape) }, Math.random);
}

export function randomImage() {
  return { width: size, height: size, data: Uint8Array.from({ length: size * size * 3 }, () => Math.random() * 255) };
}

/** Starts the backend. `notes` gives what one step costs a WebGPU device. */
export async function startBackend() {
  const { device } = await useBackend(backend);
  if (backend !== 'webgpu') return { device, deviceBytes: () => 0 };

  const after = (prototype, method, observe) => {
    const original = prototype[method];
    prototype[method] = function (...args) {
      const result = original.apply(this, args);
      observe(this, result);
      return result;
    };
  };
  const buffers = new Set();
  let dispatches = 0;
  after(globalThis.GPUDevice.prototype, 'createBuffer', (_, buffer) => buffers.add(buffer));
  after(globalThis.GPUBuffer.prototype, 'destroy', (buffer) => buffers.delete(buffer));
  const deviceBytes = () => [...buffers].reduce((total, { size }) => total + size, 0);
  const notes = async (step) => {
    after(globalThis.GPUComputePassEncoder.prototype, 'dispatchWorkgroups', () => dispatches++);
    await step();
    return { dispatches, 'device MB': Math.round(deviceBytes() / 1e6) };
  };
  return { device, deviceBytes, notes };
}

export async function readAndDispose(tensors) {
  await Promise.all(tensors.map((tensor) => tensor.data()));
  tf.dispose(tensors);
}
