import type { ConvGeometry } from '../../graph/feature.js';
import { portableKernels } from '../portable/index.js';
import type { Kernels } from '../portable/kernels.js';
import { inputGradient, kernelGradient, type Sliding } from './conv-gradients.js';

const sliding = ({ depthwise, stride, padding }: ConvGeometry): Sliding => ({
  depthwise,
  strides: [stride, stride],
  padding,
});

export const wasmKernels: Kernels = {
  ...portableKernels,
  // The backend's own kernel for this is a plain loop, far slower than its forward one.
  convInputGradient: (dy, x, kernel, geometry) => inputGradient(dy, x.shape, kernel, sliding(geometry)),
  convKernelGradient: (dy, x, kernel, geometry) => kernelGradient(dy, x, kernel.shape, sliding(geometry)),
};
