// Convolution, bias, batch norm and activation as one op with one gradient. The tape keeps two feature maps
// for it, the input and the convolution's output, where separate ops would keep six.
import * as tf from '@tensorflow/tfjs';
import { currentKernels } from '../current-kernels.js';
import { normalizeGradient, positionCount, POSITIONS } from './batch-norm.js';
import type { ConvNormAct, Kernels } from './kernels.js';

/** Receives the batch's mean and unbiased variance. Passing one selects batch statistics over the moving ones. */
export type StatisticsListener = (mean: tf.Tensor, variance: tf.Tensor) => void;

type Named = Partial<Record<'x' | 'kernel' | 'bias' | 'gamma' | 'beta' | 'raw' | 'mean' | 'variance', tf.Tensor>>;

interface Pass {
  output: tf.Tensor;
  saved: Named;
  reserves: tf.Tensor[];
}

function forward(kernels: Kernels, x: tf.Tensor, steps: ConvNormAct, onStatistics?: StatisticsListener): Pass {
  const { conv, bias, norm, activation } = steps;
  const raw = tf.tidy(() => {
    const sums = conv ? kernels.convolve(x, conv.kernel, conv) : x;
    return bias ? kernels.addBias(sums, bias) : sums;
  });

  const batch = norm && onStatistics && kernels.normalizeBatch(raw, norm);
  if (batch) {
    const count = positionCount(raw);
    onStatistics(batch.mean, tf.mul(batch.variance, count / Math.max(1, count - 1)));
  }
  const normalized = batch?.output ?? (norm ? kernels.normalize(raw, norm) : raw);
  const { mean, variance } = batch ?? norm ?? {};
  return {
    output: activation === 'linear' ? tf.clone(normalized) : kernels.activate(normalized, activation),
    saved: { x, kernel: conv?.kernel, gamma: norm?.gamma, beta: norm?.beta, raw, mean, variance },
    reserves: batch?.reserves ?? [],
  };
}

function backward(
  kernels: Kernels,
  dy: tf.Tensor,
  steps: ConvNormAct,
  pass: Omit<Pass, 'output'>,
  batchStatistics: boolean,
): Named {
  const { conv, activation } = steps;
  const { x, kernel, gamma, beta, raw, mean, variance } = pass.saved as Required<Named>;
  const norm = steps.norm && { gamma, beta, mean, variance, epsilon: steps.norm.epsilon };
  const gradients: Named = {};

  let flow = tf.tidy(() =>
    activation === 'linear'
      ? tf.clone(dy)
      : kernels.activationGradient(dy, norm ? kernels.normalize(raw, norm) : raw, activation),
  );
  if (norm) {
    const through = batchStatistics
      ? kernels.normalizeBatchGradient(flow, raw, norm, pass.reserves)
      : normalizeGradient(flow, raw, norm);
    flow.dispose();
    ({ input: flow, gamma: gradients.gamma, beta: gradients.beta } = through);
  }
  // The batch's mean cancels a bias exactly. Summing would give rounding noise, which Adam scales up to a full step.
  if (steps.bias) gradients.bias = batchStatistics ? tf.zerosLike(beta) : tf.sum(flow, POSITIONS);
  if (conv) gradients.kernel = kernels.convKernelGradient(flow, x, kernel, conv);
  gradients.x = conv ? kernels.convInputGradient(flow, x, kernel, conv) : flow;
  return gradients;
}

function present(tensors: Named): { names: (keyof Named)[]; tensors: tf.Tensor[] } {
  const names = (Object.keys(tensors) as (keyof Named)[]).filter((name) => tensors[name]);
  return { names, tensors: names.map((name) => tensors[name]!) };
}

export function convNormAct(x: tf.Tensor, steps: ConvNormAct, onStatistics?: StatisticsListener): tf.Tensor {
  const kernels = currentKernels();
  const { conv, bias, norm } = steps;
  if (!tf.engine().isTapeOn()) {
    if (conv && kernels.inferConv && !onStatistics) return kernels.inferConv(x, { ...steps, conv });
    return tf.tidy(() => forward(kernels, x, steps, onStatistics).output);
  }

  const inputs = present({ x, kernel: conv?.kernel, bias, gamma: norm?.gamma, beta: norm?.beta });
  return tf.customGrad((...args) => {
    const pass = forward(kernels, x, steps, onStatistics);
    const { names, tensors } = present(pass.saved);
    (args.at(-1) as tf.GradSaveFunc)([...tensors, ...pass.reserves]);
    const gradFunc = (dy: tf.Tensor, kept: tf.Tensor[]): tf.Tensor[] =>
      tf.tidy(() => {
        const saved = Object.fromEntries(names.map((name, index) => [name, kept[index]]));
        const gradients = backward(kernels, dy, steps, { saved, reserves: kept.slice(names.length) }, !!onStatistics);
        return inputs.names.map((name) => gradients[name]!);
      });
    return { value: pass.output, gradFunc };
  })(...inputs.tensors);
}
