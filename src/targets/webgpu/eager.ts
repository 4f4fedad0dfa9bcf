import { type Feature, givenShape, type Kernel, primitive } from '../../graph/feature.js';
import { on, type SoleUse, withKernel } from '../../graph/passes/rewrite.js';
import { activate, activationGradient } from '../../graph/primitives/activations.js';
import { batchNorm, trainingBatchNorm, trainingBatchNormGradient } from '../../graph/primitives/batch-norm.js';
import { conv, convInputGradient, convKernelGradient } from '../../graph/primitives/conv.js';
import { AvgPoolGrad, poolWindow } from '../corrections.js';
import type { EagerTarget } from '../target.js';
import { normalize, normalizeBatch, normalizeBatchGradient } from './kernels/batch-norm.js';
import { type FusedConv, runConv } from './kernels/conv.js';
import { inputGradient, kernelGradient } from './kernels/conv-gradients.js';
import { maxPoolGradient } from './kernels/max-pool-gradient.js';
import { mapElements } from './kernels/per-channel.js';
import { activationWgsl } from './wgsl.js';

const fusedConv = primitive<FusedConv & { shape: number[] }>({
  name: 'fusedConv',
  shape: givenShape,
  kernel: (inputs, { attributes, sizes }) => runConv(inputs, attributes, sizes),
});

/** Adds a step to the convolution before it, if that has not passed it and nothing else needs its result. */
function fuse([x, ...vectors]: readonly Feature[], step: Partial<FusedConv>, soleUse: SoleUse): Feature | undefined {
  if (!x.is(fusedConv) || !soleUse(x) || x.attributes.activation || (!step.activation && 'epsilon' in x.attributes))
    return undefined;
  return fusedConv.apply([...x.inputs, ...vectors], { ...x.attributes, ...step });
}

const siluGradient: Kernel<unknown> = ([dy, x]) =>
  mapElements(
    (type) => {
      const gate = `(${activationWgsl('sigmoid', 'x', type)})`;
      return `dy * ${gate} * (1.0 + x * (1.0 - ${gate}))`;
    },
    { maps: { dy, x } },
  );

export const webgpu: EagerTarget = {
  rules: [
    on(conv, ({ inputs, attributes, sizes }) =>
      fusedConv.apply(inputs, { ...attributes, hasBias: inputs.length > 2, shape: sizes }),
    ),
    on(batchNorm, ({ inputs, attributes: { epsilon } }, soleUse) => fuse(inputs, { epsilon }, soleUse)),
    on(activate, ({ inputs, attributes }, soleUse) => fuse(inputs, attributes, soleUse)),
    // The shaders take no depthwise multiplier.
    withKernel(
      convInputGradient,
      inputGradient,
      ({ attributes, inputs }) => !attributes.depthwise || inputs[1].channels === 1,
    ),
    withKernel(
      convKernelGradient,
      kernelGradient,
      ({ attributes, channels }) => !attributes.depthwise || channels === 1,
    ),
    withKernel(batchNorm, normalize),
    withKernel(trainingBatchNorm, normalizeBatch),
    withKernel(trainingBatchNormGradient, normalizeBatchGradient),
    withKernel(activate, ([x], { attributes }) =>
      mapElements((type) => activationWgsl(attributes.activation, 'x', type), { maps: { x } }),
    ),
    withKernel(activationGradient, siluGradient, ({ attributes }) => attributes.activation === 'silu'),
  ],
  corrections: {
    AvgPoolGrad,
    // The stock one is slow, and gives a tie to the last maximum where the other backends give it to the first.
    MaxPoolGrad: ({ dy, input, output }, attributes) =>
      maxPoolGradient(dy, input, output, poolWindow(input, attributes)),
  },
};
