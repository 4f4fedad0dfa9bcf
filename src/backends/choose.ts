import * as tf from '@tensorflow/tfjs';
import { correctStockKernels } from '../ops/stock/index.js';
import { nativeBackend } from '../ops/tensorflow/native.js';
import { webgpuBackend } from '../ops/webgpu/device.js';
import { messageOf } from '../support/errors.js';
import { option, show } from '../support/options.js';

/** A backend of TensorFlow.js. */
export type BackendName = 'tensorflow' | 'webgpu' | 'wasm' | 'webgl' | 'cpu';

/** What `useBackend` chose. */
export interface BackendInfo {
  backend: BackendName;
  /** What really does the work, such as "CPU" or the name of a graphics card. */
  device: string;
  /** False for a software adapter. */
  isGpu: boolean;
  /** Why 'auto' passed over each backend that it would have preferred. */
  skipped: Partial<Record<BackendName, string>>;
}

/** Each readies a backend, which the user may have imported already, or throws with the reason why it cannot. */
export type Loaders = Partial<Record<BackendName, () => Promise<unknown>>>;

/** What 'auto' tries, in order. With `gpuOnly`, a backend is passed over if it would compute on the CPU. */
export type Preferences = readonly { name: BackendName; gpuOnly?: boolean }[];

type Device = Pick<BackendInfo, 'device' | 'isGpu'>;

const SOFTWARE_RENDERER = /llvmpipe|lavapipe|swiftshader|software|basic render/i;

function currentDevice(): Device {
  switch (tf.getBackend()) {
    case 'tensorflow':
      return nativeBackend().isUsingGpuDevice ? { device: 'CUDA GPU', isGpu: true } : { device: 'CPU', isGpu: false };
    case 'webgpu': {
      const info = (webgpuBackend().device as { adapterInfo?: GPUAdapterInfo & { isFallbackAdapter?: boolean } })
        .adapterInfo;
      const device =
        [info?.vendor, info?.architecture, info?.device].filter(Boolean).join(' ').replace(/-$/, '') ||
        'unnamed adapter';
      return { device, isGpu: !info?.isFallbackAdapter && !SOFTWARE_RENDERER.test(`${device} ${info?.description}`) };
    }
    case 'webgl': {
      const { gl } = (tf.backend() as unknown as { gpgpu: { gl: WebGLRenderingContext } }).gpgpu;
      const device = String(
        gl.getParameter(gl.getExtension('WEBGL_debug_renderer_info')?.UNMASKED_RENDERER_WEBGL ?? gl.RENDERER),
      );
      return { device, isGpu: !SOFTWARE_RENDERER.test(device) };
    }
    default:
      return { device: 'CPU', isGpu: false };
  }
}

async function activate(name: BackendName, loaders: Loaders): Promise<Device> {
  await loaders[name]?.();
  const previous = tf.getBackend();
  if (!(await tf.setBackend(name))) {
    // A failed attempt leaves TensorFlow.js reporting a backend that it is not using.
    await tf.setBackend(previous ?? 'cpu');
    const advice = name === 'wasm' ? ' In a browser, serve its .wasm files and give their folder as wasmPath.' : '';
    throw new Error(`The ${name} backend did not start.${advice}`);
  }
  correctStockKernels();
  return currentDevice();
}

export async function chooseBackend(
  name: BackendName | 'auto',
  loaders: Loaders,
  preferences: Preferences,
): Promise<BackendInfo> {
  const rule = option.oneOf(['auto', ...new Set(preferences.map((preference) => preference.name)), 'cpu']);
  if (!rule.accepts(name)) throw new Error(`useBackend: the backend must be ${rule.allowed}, but is ${show(name)}.`);
  if (name !== 'auto') return { backend: name, ...(await activate(name, loaders)), skipped: {} };

  const skipped: BackendInfo['skipped'] = {};
  const broken = new Set<BackendName>();
  for (const { name: backend, gpuOnly } of preferences) {
    if (broken.has(backend)) continue;
    try {
      const device = await activate(backend, loaders);
      delete skipped[backend];
      if (device.isGpu || !gpuOnly) return { backend, ...device, skipped };
      skipped[backend] = `It has no GPU, only: ${device.device}.`;
    } catch (error) {
      broken.add(backend);
      skipped[backend] = messageOf(error);
    }
  }
  return { backend: 'cpu', ...(await activate('cpu', loaders)), skipped };
}
