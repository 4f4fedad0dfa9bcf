import { positionCount } from '../../portable/batch-norm.js';
import type { Kernels } from '../../portable/kernels.js';
import { normWgsl } from '../wgsl.js';
import { mapElements, sumRows } from './per-channel.js';

export const normalize: Kernels['normalize'] = (x, { epsilon, ...vectors }) =>
  mapElements(() => normWgsl('x', epsilon), { maps: { x }, vectors });

export const normalizeBatch: Kernels['normalizeBatch'] = (x, norm) => {
  const factor = 1 / positionCount(x);
  const mean = sumRows('x * factor', { maps: { x }, factor });
  const variance = sumRows('(x - mean) * (x - mean) * factor', { maps: { x }, vectors: { mean }, factor });
  return { output: normalize(x, { ...norm, mean, variance }), mean, variance, reserves: [] };
};

export const normalizeBatchGradient: Kernels['normalizeBatchGradient'] = (
  dy,
  x,
  { gamma, mean, variance, epsilon },
) => {
  const inverseDeviation = `inverseSqrt(variance + ${epsilon})`;
  const standardized = `(x - mean) * ${inverseDeviation}`;
  const byBeta = sumRows('dy', { maps: { dy } });
  const byGamma = sumRows(`dy * ${standardized}`, { maps: { dy, x }, vectors: { mean, variance } });
  const input = mapElements(
    () => `(dy - (byBeta + ${standardized} * byGamma) * factor) * gamma * ${inverseDeviation}`,
    {
      maps: { dy, x },
      vectors: { gamma, mean, variance, byBeta, byGamma },
      factor: 1 / positionCount(x),
    },
  );
  return { input, gamma: byGamma, beta: byBeta };
};
