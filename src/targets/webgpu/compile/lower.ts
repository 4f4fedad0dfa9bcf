import type { Graph } from '../../../compile/trace.js';
import type { Feature } from '../../../graph/feature.js';
import * as ops from '../../../graph/ops.js';
import { rewrite, type RewriteRule } from '../../../graph/passes/rewrite.js';
import type { Precision } from '../../../support/float16.js';
import { inDependencyOrder } from '../../../support/graph.js';
import type { Executable } from '../../executable.js';
import type { Tile } from '../conv-shader.js';
import { bufferOf, checkNotLost, emptyTensor, sharedEncoder, type WebgpuBackend, webgpuBackend } from '../device.js';
import type { Dispatch } from './bindings.js';
import { preparePlan } from './command-list.js';
import { convDispatch } from './conv-dispatch.js';
import { joinsChannels, type Layout, planLayout } from './layout.js';
import { mapDispatch } from './map-dispatch.js';
import { type Command, encodePass } from './pipelines.js';
import { chooseTile } from './tuning.js';

/** One axis at a time, so that no invocation loops over a whole map. */
const splitReductions: RewriteRule = ({ operation, inputs: [x] }) =>
  operation.kind === 'mean' || operation.kind === 'max'
    ? operation.axes.reduce((y, axis) => ops[operation.kind](y, axis), x)
    : undefined;

async function dispatchesFor(device: GPUDevice, feature: Feature, layout: Layout, half: boolean): Promise<Dispatch[]> {
  const { operation } = feature;
  const view = layout.views.get(feature);
  if (!view || feature.inputs.length === 0) return [];
  if (joinsChannels(feature))
    return layout.copies.get(feature)!.map(({ source, target }) => mapDispatch(source, target, layout, 'read'));
  if (operation.kind !== 'conv') return [mapDispatch(feature, view, layout, 'compute')];
  const dispatchFor = (tile: Tile): Dispatch => convDispatch(feature, operation, layout, tile, half);
  return [dispatchFor(await chooseTile(device, feature, operation, dispatchFor))];
}

/** A function of its own, so that the executable does not hold on to the host's copy of the weights. */
function executableOf(
  backend: WebgpuBackend,
  commands: Command[],
  input: GPUBuffer,
  outputs: { buffer: GPUBuffer; shape: number[] }[],
  buffers: GPUBuffer[],
): Executable {
  // A frame joins the backend's pending commands, and is submitted with them when a result is read.
  let pending: GPUCommandEncoder | undefined;
  const flush = (): void => {
    if (backend.commandEncoder !== pending) return;
    backend.endComputePassEncoder();
    backend.submitQueue();
  };
  return {
    run(x) {
      checkNotLost(backend.device);
      flush();
      const source = bufferOf(backend, x);
      const encoder = (pending = sharedEncoder(backend));
      encoder.copyBufferToBuffer(source, 0, input, 0, 4 * x.size);
      encodePass(encoder, commands);
      return outputs.map(({ buffer, shape }) => {
        const output = emptyTensor(backend, shape);
        encoder.copyBufferToBuffer(buffer, 0, bufferOf(backend, output), 0, 4 * output.size);
        return output;
      });
    },
    dispose() {
      flush();
      for (const buffer of buffers) buffer.destroy();
    },
  };
}

export async function lowerToWebgpu({ input, ...graph }: Graph, precision: Precision): Promise<Executable> {
  const backend = webgpuBackend();
  const half = precision === 'float16';
  const outputs = rewrite(graph.outputs, splitReductions);
  const layout = planLayout({ ...graph, input, outputs }, half);
  const dispatches: Dispatch[] = [];
  for (const feature of inDependencyOrder(outputs))
    for (const dispatch of await dispatchesFor(backend.device, feature, layout, half)) dispatches.push(dispatch);

  const [inputStorage, ...outputStorages] = [input, ...outputs].map((feature) => layout.views.get(feature)!.storage);
  const { commands, buffers } = await preparePlan(backend.device, dispatches, inputStorage, outputStorages);
  const results = outputs.map(({ shape }, index) => ({
    buffer: buffers.get(outputStorages[index])!,
    shape: [...shape] as number[],
  }));
  return executableOf(backend, commands, buffers.get(inputStorage)!, results, [...buffers.values()]);
}
