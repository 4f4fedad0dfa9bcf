import * as tf from '@tensorflow/tfjs';
import { BackendError, messageOf, OptionError } from '../support/errors.js';
import { option, show } from '../support/options.js';
import { currentEagerTarget } from './eager.js';
import { targetOf } from './index.js';
import type { Device } from './target.js';
import { tryCurrentBackend } from './trial.js';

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

async function activate(name: BackendName, load?: Loader): Promise<Device> {
  await load?.();
  const previous = tf.getBackend();
  if (!(await tf.setBackend(name))) {
    // A failed attempt leaves TensorFlow.js reporting a backend that it is not using.
    await tf.setBackend(previous ?? 'cpu');
    throw new BackendError(`The ${name} backend did not start. ${targetOf(name).advice ?? ''}`.trim());
  }
  currentEagerTarget();
  return targetOf(name).device();
}

export async function chooseBackend(
  name: BackendName | 'auto',
  loaders: Loaders,
  preferences: Preferences,
): Promise<BackendInfo> {
  const rule = option.oneOf(['auto', ...new Set(preferences.map((preference) => preference.name)), 'cpu']);
  if (!rule.accepts(name))
    throw new OptionError(`useBackend: the backend must be ${rule.allowed}, but is ${show(name)}.`);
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
