import type { Kernels } from '../kernels.js';
import { convOutputShape } from '../shapes.js';
import { type ConvShader, convShaderBody, convWorkgroups } from './conv-shader.js';
import { type Program, runProgram } from './program.js';
import { lanesFor } from './wgsl.js';

/** Convolution, bias, batch norm and activation as one dispatch. */
export const inferConv: NonNullable<Kernels['inferConv']> = (x, { conv, bias, norm, activation }) => {
  const { kernel, depthwise, stride, padding } = conv;
  const shape = convOutputShape(x.shape, kernel.shape, conv);
  const inChannels = x.shape[3]!;
  const outChannels = shape[3];
  // With a multiplier, neighbouring outputs read different lanes of the input.
  const inLanes = depthwise && outChannels !== inChannels ? 1 : lanesFor(inChannels);
  const outLanes = depthwise ? inLanes : lanesFor(outChannels);
  const tile = depthwise ? { pixels: 1, vectors: 2 } : { pixels: 2, vectors: 4 };
  const shader: ConvShader = {
    kernelShape: kernel.shape,
    depthwise,
    stride,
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
          if (!norm) return biased;
          return `(${biased} - mean[${v}]) * (gamma[${v}] * inverseSqrt(variance[${v}] + ${norm.epsilon})) + beta[${v}]`;
        },
        write: (pixel, vector, value) => `result[${pixel} * ${outChannels / outLanes} + ${vector}] = ${value}`,
      }),
  });
};
