import * as tf from '@tensorflow/tfjs';
import { BackendError, peerError } from '../../support/errors.js';
import { isSoftware, type Target } from '../target.js';
import { lowerToWebgpu } from './compile/lower.js';
import { webgpuDecoder } from './decode.js';
import { checked, webgpuBackend } from './device.js';
import { eagerTraining } from './eager-training.js';
import { fitsTexture, letterboxOnDevice } from './letterbox.js';

export const webgpu: Target = {
  device() {
    const info = (webgpuBackend().device as { adapterInfo?: GPUAdapterInfo & { isFallbackAdapter?: boolean } })
      .adapterInfo;
    const device =
      [info?.vendor, info?.architecture, info?.device].filter(Boolean).join(' ').replace(/-$/, '') || 'unnamed adapter';
    return { device, isGpu: !info?.isFallbackAdapter && !isSoftware(`${device} ${info?.description}`) };
  },
  eager: eagerTraining,
  precisions: ['float32', 'float16'],
  compile: lowerToWebgpu,
  checked,
  letterbox: (bitmap, layout) => (fitsTexture(bitmap) ? letterboxOnDevice(bitmap, layout) : undefined),
  decoder: webgpuDecoder,
};

/** The import stands inside its own `try`, which tells bundlers that the package may be absent. */
export async function loadWebgpu(): Promise<void> {
  if (tf.findBackendFactory('webgpu')) return;
  if (!(await globalThis.navigator?.gpu?.requestAdapter({ powerPreference: 'high-performance' }))) {
    throw new BackendError('The webgpu backend found no WebGPU adapter.');
  }
  try {
    await import('@tensorflow/tfjs-backend-webgpu');
  } catch (cause) {
    throw peerError('The webgpu backend', '@tensorflow/tfjs-backend-webgpu', cause);
  }
  if (!tf.findBackendFactory('webgpu')) {
    throw new BackendError(
      '@tensorflow/tfjs-backend-webgpu was imported before WebGPU was there. Let useBackend import it.',
    );
  }
}
