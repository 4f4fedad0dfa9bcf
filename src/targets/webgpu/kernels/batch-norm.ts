import type { Kernel } from '../../../graph/feature.js';
import { type NormAttributes, positionCount } from '../../../graph/primitives/batch-norm.js';
import { normWgsl } from '../wgsl.js';
import { mapElements, sumRows } from './per-channel.js';

export const normalize: Kernel<NormAttributes> = ([x, gamma, beta, mean, variance], { attributes }) =>
  mapElements(() => normWgsl('x', attributes.epsilon), { maps: { x }, vectors: { gamma, beta, mean, variance } });

export const normalizeBatch: Kernel<NormAttributes> = ([x, gamma, beta], node) => {
  const factor = 1 / positionCount(x);
  const mean = sumRows('x * factor', { maps: { x }, factor });
  const variance = sumRows('(x - mean) * (x - mean) * factor', { maps: { x }, vectors: { mean }, factor });
  return [normalize([x, gamma, beta, mean, variance], node), mean, variance].flat();
};

export const normalizeBatchGradient: Kernel<NormAttributes> = ([dy, x, gamma, mean, variance], { attributes }) => {
  const inverseDeviation = `inverseSqrt(variance + ${attributes.epsilon})`;
  const standardized = `(x - mean) * ${inverseDeviation}`;
  const byBeta = sumRows('dy', { maps: { dy } });
  const byGamma = sumRows(`dy * ${standardized}`, { maps: { dy, x }, vectors: { mean, variance } });
  const byInput = mapElements(
    () => `(dy - (byBeta + ${standardized} * byGamma) * factor) * gamma * ${inverseDeviation}`,
    { maps: { dy, x }, vectors: { gamma, mean, variance, byBeta, byGamma }, factor: 1 / positionCount(x) },
  );
  return [byInput, byGamma, byBeta];
};
