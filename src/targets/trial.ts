import * as tf from '@tensorflow/tfjs';
import { gradients } from '../graph/autodiff.js';
import type { Feature } from '../graph/feature.js';
import { conv } from '../graph/primitives/conv.js';
import { constantFeature } from '../graph/primitives/sources.js';
import { centredPadding } from '../graph/windows.js';
import { BackendError } from '../support/errors.js';
import { range } from '../support/numbers.js';
import { withDeviceErrors } from './index.js';
import { readGraph } from './portable/run.js';

const SIDE = 4;
const CHANNELS = 4;
const KERNEL_SIDE = 3;
const MAP_SHAPE = [1, SIDE, SIDE, CHANNELS];
const KERNEL_SHAPE = [KERNEL_SIDE, KERNEL_SIDE, CHANNELS, CHANNELS];
const TIMEOUT_SECONDS = 30;
/** The values are small integers, which TF32 and float16 hold exactly. Only fast convolution methods round them. */
const TOLERANCE = 0.05;

const integers = (shape: number[], step: number): number[] =>
  range(tf.util.sizeFromShape(shape)).map((index) => ((index * step) % 7) - 3);

/** A convolution's output and both its gradients, by their definition. */
function expectedResults(x: number[], kernel: number[], dy: number[]): number[][] {
  const [y, dx, dKernel] = [dy, x, kernel].map((values) => values.map(() => 0));
  for (const pixel of range(SIDE * SIDE)) {
    kernel.forEach((weight, at) => {
      const tap = Math.floor(at / CHANNELS ** 2);
      const row = Math.floor(pixel / SIDE) + Math.floor(tap / KERNEL_SIDE) - 1;
      const column = (pixel % SIDE) + (tap % KERNEL_SIDE) - 1;
      if (Math.min(row, column) < 0 || Math.max(row, column) >= SIDE) return;
      const from = (row * SIDE + column) * CHANNELS + (Math.floor(at / CHANNELS) % CHANNELS);
      const to = pixel * CHANNELS + (at % CHANNELS);
      y[to] += x[from] * weight;
      dx[from] += dy[to] * weight;
      dKernel[at] += dy[to] * x[from];
    });
  }
  return [y, dx, dKernel];
}

function computeResults(...values: number[][]): Promise<Float32Array[]> {
  const [x, kernel, dy] = [MAP_SHAPE, KERNEL_SHAPE, MAP_SHAPE].map((shape, index) =>
    constantFeature(shape, Float32Array.from(values[index])),
  );
  const y = conv.apply([x, kernel], { depthwise: false, stride: 1, padding: centredPadding(KERNEL_SHAPE) });
  return readGraph([y, ...(gradients([y], [dy], [x, kernel]) as Feature[])]);
}

/** Runs a small convolution forwards and backwards through our kernels, and throws unless the backend gets it right. */
export async function tryCurrentBackend(): Promise<void> {
  const inputs = [integers(MAP_SHAPE, 2), integers(KERNEL_SHAPE, 3), integers(MAP_SHAPE, 5)] as const;
  let timer: ReturnType<typeof setTimeout>;
  const actual = await new Promise<Float32Array[]>((resolve, reject) => {
    const late = new BackendError(`It did not finish a trial convolution in ${TIMEOUT_SECONDS} s.`);
    timer = setTimeout(reject, 1000 * TIMEOUT_SECONDS, late);
    withDeviceErrors(() => computeResults(...inputs)).then(resolve, reject);
  }).finally(() => clearTimeout(timer));

  const wrong = expectedResults(...inputs).findIndex((values, result) =>
    values.some((value, at) => !(Math.abs(actual[result][at] - value) < TOLERANCE)),
  );
  if (wrong >= 0)
    throw new BackendError(
      `It got the ${['output', 'input gradient', 'kernel gradient'][wrong]} of a trial convolution wrong.`,
    );
}
