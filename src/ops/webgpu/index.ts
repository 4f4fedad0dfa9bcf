import type { Kernels } from '../kernels.js';
import { portableKernels } from '../portable/index.js';
import { inferConv } from './conv.js';

export const webgpuKernels: Kernels = {
  ...portableKernels,
  inferConv,
  convolve: (x, kernel, geometry) => inferConv(x, { conv: { kernel, ...geometry }, activation: 'linear' }),
};
