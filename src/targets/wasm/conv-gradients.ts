// The gradients of convolutions, made from forward ops.
import * as tf from '@tensorflow/tfjs';
import { type ConvGeometry, paddingName } from '../../graph/primitives/conv.js';
import type { Padding } from '../../graph/windows.js';
import { range, sum } from '../../support/numbers.js';

/** A convolution's geometry, with a stride for each axis. */
export interface Sliding {
  depthwise: boolean;
  strides: readonly number[];
  padding: Padding;
}

const padImages = (x: tf.Tensor, padding: Padding): tf.Tensor => tf.pad(x, [[0, 0], ...padding, [0, 0]]);

function convolve(x: tf.Tensor, kernel: tf.Tensor, geometry: ConvGeometry): tf.Tensor {
  const pad = paddingName(kernel.shape, geometry);
  const input = (pad ? x : padImages(x, geometry.padding)) as tf.Tensor4D;
  return (geometry.depthwise ? tf.depthwiseConv2d : tf.conv2d)(input, kernel as tf.Tensor4D, 1, pad ?? 'valid');
}

function crop(x: tf.Tensor, [top, left]: number[], [rows, columns]: number[]): tf.Tensor {
  const whole = rows === x.shape[1] && columns === x.shape[2];
  return whole ? x : tf.slice(x, [0, top, left, 0], [-1, rows, columns, -1]);
}

/** Cuts a map to a size, or fills it up with zeros, at the bottom and right. */
function fitTo(x: tf.Tensor, height: number, width: number): tf.Tensor {
  const [rows, columns] = [Math.min(height, x.shape[1]!), Math.min(width, x.shape[2]!)];
  const cut = crop(x, [0, 0], [rows, columns]);
  if (rows === height && columns === width) return cut;
  return padImages(cut, [
    [0, height - rows],
    [0, width - columns],
  ]);
}

/** `dy` with stride - 1 zeros after each value: the gradient of a stride-1 convolution. */
function spread(dy: tf.Tensor, [down, across]: readonly number[]): tf.Tensor {
  if (down * across === 1) return dy;
  const [batch, height, width, channels] = dy.shape;
  const gaps: [number, number][] = [
    [0, 0],
    [0, down - 1],
    [0, 0],
    [0, (across - 1) * channels],
  ];
  const sparse = tf.pad(tf.reshape(dy, [batch * height, 1, width, channels]), gaps);
  return tf.reshape(sparse, [batch, height * down, width * across, channels]);
}

export function inputGradient(dy: tf.Tensor, inputShape: number[], kernel: tf.Tensor, sliding: Sliding): tf.Tensor {
  const { depthwise, strides, padding } = sliding;
  const [height, width, channels, multiplier] = kernel.shape;
  const [rows, columns] = [0, 1].map((axis) => inputShape[axis + 1] + sum(padding[axis]) - kernel.shape[axis]! + 1);
  const whole = fitTo(spread(dy, strides), rows, columns);
  // The flipped kernel needs the rest of its reach as padding. A negative rest cuts off windows that saw only zeros.
  const rests = (sign: number): Padding => {
    const along = (axis: number): [number, number] =>
      padding[axis].map((zeros) => Math.max(0, sign * (kernel.shape[axis] - 1 - zeros))) as [number, number];
    return [along(0), along(1)];
  };
  const [[top, bottom], [left, right]] = rests(-1);
  const sparse = crop(whole, [top, left], [rows - top - bottom, columns - left - right]);
  const geometry = { depthwise, stride: 1, padding: rests(1) };

  const flipped = tf.reverse(kernel, [0, 1]);
  if (!depthwise) return convolve(sparse, tf.transpose(flipped, [0, 1, 3, 2]), geometry);
  const each = convolve(sparse, tf.reshape(flipped, [height, width, channels * multiplier, 1]), geometry);
  return multiplier === 1 ? each : tf.sum(tf.reshape(each, [...inputShape, multiplier]), -1);
}

export function kernelGradient(dy: tf.Tensor, x: tf.Tensor, kernelShape: number[], sliding: Sliding): tf.Tensor {
  const { depthwise, strides, padding } = sliding;
  const [height, width, channels, depth] = kernelShape;
  // With both maps padded to one size and flattened, a kernel position is a shift by whole rows, which is cheap.
  const padded = padImages(x, padding);
  const rows = tf.reshape(padded, [-1, channels]);
  const shiftOf = (tap: number): number => Math.floor(tap / width) * padded.shape[2]! + (tap % width);
  const count = rows.shape[0] - shiftOf(height * width - 1);
  const sparse = fitTo(spread(dy, strides), padded.shape[1]!, padded.shape[2]!);
  const dyRows = tf.slice(tf.reshape(sparse, [-1, dy.shape[3]!]), 0, count);
  const summer = depthwise ? tf.ones([1, count]) : tf.transpose(dyRows);

  const taps = range(height * width).map((tap) =>
    tf.tidy(() => {
      const values = tf.slice(rows, shiftOf(tap), count);
      if (!depthwise) return tf.transpose(tf.matMul(summer, values));
      const products = tf.mul(tf.reshape(values, [count, channels, 1]), tf.reshape(dyRows, [count, channels, depth]));
      return tf.matMul(summer, tf.reshape(products, [count, -1]));
    }),
  );
  return tf.reshape(tf.concat(taps), kernelShape);
}
