import { checked } from '../device.js';
import type { Dispatch } from './bindings.js';
import { allocate } from './buffers.js';
import type { Storage } from './layout.js';
import { bind, type Command, pipelineFor } from './pipelines.js';

/** Dispatches with their pipelines and buffers. */
export interface CommandList {
  commands: Command[];
  buffers: Map<Storage, GPUBuffer>;
  dispose(): void;
}

export async function prepareCommands(
  device: GPUDevice,
  dispatches: readonly Dispatch[],
  input: Storage,
  outputs: readonly Storage[],
): Promise<CommandList> {
  let buffers = new Map<Storage, GPUBuffer>();
  const dispose = (): void => buffers.forEach((buffer) => buffer.destroy());
  try {
    await checked(() => (buffers = allocate(device, dispatches, input, outputs)));
    const pipelines = await checked(() => Promise.all(dispatches.map(({ source }) => pipelineFor(device, source))));
    const commands = await checked(() =>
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
