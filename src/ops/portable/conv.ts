// Convolution with PyTorch's padding: floor(k / 2) zeros on every side.
import * as tf from '@tensorflow/tfjs';
import { type ConvGeometry, runKernel } from '../kernels.js';

export function paddingOf(kernel: tf.Tensor): [number, number][] {
  const [rows, columns] = kernel.shape.map((side) => Math.floor(side / 2));
  return [
    [0, 0],
    [rows, rows],
    [columns, columns],
    [0, 0],
  ];
}

/** TensorFlow's 'same' agrees with PyTorch at stride 1. At other strides it shifts the window on even sides. */
export function samePaddingFits(kernel: tf.Tensor, stride: number): boolean {
  return stride === 1 || (kernel.shape[0] === 1 && kernel.shape[1] === 1);
}

function padded(x: tf.Tensor, kernel: tf.Tensor, stride: number): { input: tf.Tensor4D; pad: 'same' | 'valid' } {
  return samePaddingFits(kernel, stride)
    ? { input: x as tf.Tensor4D, pad: 'same' }
    : { input: tf.pad(x as tf.Tensor4D, paddingOf(kernel)), pad: 'valid' };
}

export function convolve(x: tf.Tensor, kernel: tf.Tensor, { depthwise, stride }: ConvGeometry): tf.Tensor {
  const { input, pad } = padded(x, kernel, stride);
  return (depthwise ? tf.depthwiseConv2d : tf.conv2d)(input, kernel as tf.Tensor4D, stride, pad);
}

export function convInputGradient(dy: tf.Tensor, x: tf.Tensor, kernel: tf.Tensor, geometry: ConvGeometry): tf.Tensor {
  const backprop = (inputShape: number[], pad: string): tf.Tensor =>
    runKernel(
      geometry.depthwise ? tf.DepthwiseConv2dNativeBackpropInput : tf.Conv2DBackpropInput,
      { dy, filter: kernel },
      { inputShape, pad, strides: geometry.stride, dilations: 1, dataFormat: 'NHWC' },
    );
  if (samePaddingFits(kernel, geometry.stride)) return backprop(x.shape, 'same');
  const margins = paddingOf(kernel).map(([before]) => before);
  const paddedShape = x.shape.map((size, axis) => size + 2 * margins[axis]);
  return tf.slice(backprop(paddedShape, 'valid'), margins, x.shape);
}

export function convKernelGradient(dy: tf.Tensor, x: tf.Tensor, kernel: tf.Tensor, geometry: ConvGeometry): tf.Tensor {
  const { input, pad } = padded(x, kernel, geometry.stride);
  return runKernel(
    geometry.depthwise ? tf.DepthwiseConv2dNativeBackpropFilter : tf.Conv2DBackpropFilter,
    { x: input, dy },
    { filterShape: kernel.shape, pad, strides: geometry.stride, dilations: 1, dataFormat: 'NHWC' },
  );
}
