import type * as tf from '@tensorflow/tfjs';
import type { FusedConv } from '../../portable/kernels.js';
import { type ConvShader, convShaderBody, convWorkgroups, DEPTHWISE_TILE, TILES } from '../conv-shader.js';
import { lanesFor, normWgsl } from '../wgsl.js';
import { type Program, runProgram } from './program.js';

/** Convolution, bias, batch norm and activation as one dispatch. `spread` is as in `ConvShader`. */
export function runConv(
  x: tf.Tensor,
  { conv, bias, norm, activation }: FusedConv,
  shape: number[],
  spread = 1,
): tf.Tensor {
  const { kernel, depthwise, stride, padding } = conv;
  const [inChannels, outChannels] = [x.shape[3]!, shape[3]];
  const outLanes = lanesFor(outChannels);
  const inLanes = depthwise && outChannels !== inChannels ? 1 : lanesFor(inChannels);
  const tile = depthwise ? DEPTHWISE_TILE : TILES[0];
  const shader: ConvShader = {
    kernelShape: kernel.shape,
    depthwise,
    stride,
    spread,
    padding,
    activation,
    inLanes,
    outLanes,
    tile,
  };

  const inputs: Program['inputs'] = { x: { tensor: x, lanes: inLanes } };
  const weights = { kernel, bias, gamma: norm?.gamma, beta: norm?.beta, mean: norm?.mean, variance: norm?.variance };
  for (const [name, tensor] of Object.entries(weights)) {
    if (tensor) inputs[name] = { tensor, lanes: outLanes };
  }

  return runProgram({
    key: `conv_${JSON.stringify(shader)}_${norm?.epsilon}`,
    inputs,
    output: { shape, lanes: outLanes },
    workgroups: convWorkgroups(shader, shape[0] * shape[1] * shape[2]),
    body: () =>
      convShaderBody(shader, {
        inShape: 'uniforms.xShape',
        outShape: 'uniforms.outShape',
        read: (pixel, vector) => `x[${pixel} * ${inChannels / inLanes} + ${vector}]`,
        readKernel: (index) => `kernel[${index}]`,
        // Batch norm is folded here and not ahead of time, so that no copy of the weights can go stale.
        adjust: (sum, v) => {
          const biased = bias ? `(${sum} + bias[${v}])` : sum;
          return norm ? normWgsl(biased, norm.epsilon, (name) => `${name}[${v}]`) : biased;
        },
        write: (pixel, vector, value) => `result[${pixel} * ${outChannels / outLanes} + ${vector}] = ${value}`,
      }),
  });
}
