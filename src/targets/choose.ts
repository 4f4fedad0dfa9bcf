import * as tf from '@tensorflow/tfjs';
import { messageOf } from '../support/errors.js';
import { option, show } from '../support/options.js';
import { correctStockKernels } from './stock/index.js';
import { nativeBackend } from './tensorflow/native.js';
import { tryCurrentBackend } from './trial.js';
import { webgpuBackend } from './webgpu/device.js';

/** A backend of TensorFlow.js. */
export type BackendName = 'tensorflow' | 'webgpu' | 'wasm' | 'webgl' | 'cpu';

/** What `useBackend` chose. */
export interface BackendInfo {
  backend: BackendName;
  /** What really does the work, such as "CPU" or the name of a graphics card. */
  device: string;
  /** False for a software adapter. */
  isGpu: boolean;
  /** Why 'auto' passed over each backend that it would have preferred, or over the chosen one's faulty GPU. */
  skipped: Partial<Record<BackendName, string>>;
}

/** Readies a backend, which the user may have imported already, or throws with the reason why it cannot. */
type Loader = () => unknown;

export type Loaders = Partial<Record<BackendName, Loader>>;

/**
 * What 'auto' tries, in order. With `gpuOnly`, a backend is passed over if it would compute on the CPU. `load` stands
 * in for the backend's usual loader.
 */
export type Preferences = readonly { name: BackendName; gpuOnly?: boolean; load?: Loader }[];

type Device = Pick<BackendInfo, 'device' | 'isGpu'>;

const SOFTWARE_RENDERER = /llvmpipe|lavapipe|swiftshader|software|basic render|\bwarp\b/i;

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

async function activate(name: BackendName, load?: Loader): Promise<Device> {
  await load?.();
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
  if (name !== 'auto') return { backend: name, ...(await activate(name, loaders[name])), skipped: {} };

  const withoutGpu: BackendInfo['skipped'] = {};
  const faults: BackendInfo['skipped'] = {};
  for (const { name: backend, gpuOnly, load = loaders[backend] } of preferences) {
    try {
      const device = await activate(backend, load);
      if (gpuOnly && !device.isGpu) {
        withoutGpu[backend] = `It has no GPU, only: ${device.device}.`;
        continue;
      }
      await tryCurrentBackend();
      delete withoutGpu[backend];
      return { backend, ...device, skipped: { ...withoutGpu, ...faults } };
    } catch (error) {
      faults[backend] ??= messageOf(error);
    }
  }
  return { backend: 'cpu', ...(await activate('cpu')), skipped: { ...withoutGpu, ...faults } };
}
