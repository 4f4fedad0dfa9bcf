import { withDeviceErrors } from '../device.js';
import type { Dispatch } from './bindings.js';
import { allocate } from './buffers.js';
import type { Storage } from './layout.js';
import { bind, type Command, pipelineFor } from './pipelines.js';

/** Dispatches with their pipelines and buffers. */
export interface Plan {
  commands: Command[];
  buffers: Map<Storage, GPUBuffer>;
  dispose(): void;
}

export async function preparePlan(
  device: GPUDevice,
  dispatches: readonly Dispatch[],
  input: Storage,
  outputs: readonly Storage[],
): Promise<Plan> {
  let buffers = new Map<Storage, GPUBuffer>();
  const dispose = (): void => buffers.forEach((buffer) => buffer.destroy());
  try {
    await withDeviceErrors(() => (buffers = allocate(device, dispatches, input, outputs)));
    const pipelines = await withDeviceErrors(() =>
      Promise.all(dispatches.map(({ source }) => pipelineFor(device, source))),
    );
    const commands = await withDeviceErrors(() =>
      dispatches.map(({ storages, workgroups }, index) =>
        bind(
          device,
          pipelines[index],
          storages.map((storage) => buffers.get(storage)!),
          workgroups,
        ),
      ),
    );
    return { commands, buffers, dispose };
  } catch (error) {
    dispose();
    throw error;
  }
}
