import * as tf from '@tensorflow/tfjs';
import { type Lanes, WORKGROUP_SIZE } from './wgsl.js';

/** The part of the WebGPU backend that we use. The package is optional, so its types are not imported. */
export interface WebgpuBackend {
  device: GPUDevice;
  runWebGPUProgram(program: object, inputs: tf.Tensor[], dtype: 'float32'): tf.TensorInfo;
}

export function webgpuBackend(): WebgpuBackend {
  return tf.backend() as unknown as WebgpuBackend;
}

export interface Program {
  /** Programs with one key share one pipeline, so it must cover all that `body` depends on. */
  key: string;
  /** Each becomes a storage buffer of that name, with its shape in `uniforms.<name>Shape`. */
  inputs: Record<string, { tensor: tf.Tensor; lanes: Lanes }>;
  /** The buffer `result`, with its shape in `uniforms.outShape`. */
  output: { shape: number[]; lanes: Lanes };
  workgroups: [number, number, number];
  body(): string;
}

/** Runs a shader of ours through the backend's own pipeline cache and command queue. */
export function runProgram({ key, inputs, output, workgroups, body }: Program): tf.Tensor {
  const bound = Object.values(inputs);
  const info = webgpuBackend().runWebGPUProgram(
    {
      shaderKey: `detection_${key}`,
      variableNames: Object.keys(inputs),
      variableComponents: bound.map(({ lanes }) => lanes),
      outputShape: output.shape,
      outputComponent: output.lanes,
      workgroupSize: [WORKGROUP_SIZE, 1, 1],
      // Any layout with a y axis makes the backend call a `main` without arguments.
      dispatchLayout: { x: output.shape.map((_, axis) => axis), y: [0] },
      dispatch: workgroups,
      getUserCode: () => `fn main() { ${body()} }`,
    },
    bound.map(({ tensor }) => tensor),
    'float32',
  );
  return tf.engine().makeTensorFromTensorInfo(info);
}
