import { convOutputShape } from '../../../graph/shapes.js';
import { portableKernels } from '../../portable/index.js';
import type { Kernels } from '../../portable/kernels.js';
import { activationWgsl } from '../wgsl.js';
import { normalize, normalizeBatch, normalizeBatchGradient } from './batch-norm.js';
import { runConv } from './conv.js';
import { convInputGradient, convKernelGradient } from './conv-gradients.js';
import { mapElements } from './per-channel.js';

const inferConv: NonNullable<Kernels['inferConv']> = (x, steps) =>
  runConv(x, steps, convOutputShape(x.shape, steps.conv.kernel.shape, steps.conv));

export const webgpuKernels: Kernels = {
  ...portableKernels,
  inferConv,
  convolve: (x, kernel, geometry) => inferConv(x, { conv: { ...geometry, kernel }, activation: 'linear' }),
  convInputGradient,
  convKernelGradient,
  normalize,
  normalizeBatch,
  normalizeBatchGradient,
  activate: (x, activation) => mapElements((type) => activationWgsl(activation, 'x', type), { maps: { x } }),
  activationGradient(dy, x, activation) {
    if (activation !== 'silu') return portableKernels.activationGradient(dy, x, activation);
    return mapElements(
      (type) => {
        const gate = `(${activationWgsl('sigmoid', 'x', type)})`;
        return `dy * ${gate} * (1.0 + x * (1.0 - ${gate}))`;
      },
      { maps: { dy, x } },
    );
  },
};
