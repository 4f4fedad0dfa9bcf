import * as tf from '@tensorflow/tfjs';
import type { ConvGeometry, Padding } from '../../graph/feature.js';
import { samePadding } from '../../graph/shapes.js';
import { runKernel } from './kernels.js';

/** TensorFlow's name for a padding, if it has one. Numeric padding fails on some backends, so others are added first. */
export function namedPadding(
  x: tf.Tensor,
  kernel: tf.Tensor,
  { stride, padding }: ConvGeometry,
): 'same' | 'valid' | undefined {
  if (padding.flat().every((zeros) => zeros === 0)) return 'valid';
  return stride === 1 && String(padding) === String(samePadding(x.shape, kernel.shape, stride)) ? 'same' : undefined;
}

export function padImages(x: tf.Tensor, padding: Padding): tf.Tensor {
  return tf.pad(x, [[0, 0], ...padding, [0, 0]]);
}

function padded(x: tf.Tensor, kernel: tf.Tensor, geometry: ConvGeometry): { input: tf.Tensor; pad: 'same' | 'valid' } {
  const pad = namedPadding(x, kernel, geometry);
  return pad ? { input: x, pad } : { input: padImages(x, geometry.padding), pad: 'valid' };
}

export function convolve(x: tf.Tensor, kernel: tf.Tensor, geometry: ConvGeometry): tf.Tensor {
  const { input, pad } = padded(x, kernel, geometry);
  return (geometry.depthwise ? tf.depthwiseConv2d : tf.conv2d)(
    input as tf.Tensor4D,
    kernel as tf.Tensor4D,
    geometry.stride,
    pad,
  );
}

export function convInputGradient(dy: tf.Tensor, x: tf.Tensor, kernel: tf.Tensor, geometry: ConvGeometry): tf.Tensor {
  const backprop = (inputShape: number[], pad: string): tf.Tensor =>
    runKernel(
      geometry.depthwise ? tf.DepthwiseConv2dNativeBackpropInput : tf.Conv2DBackpropInput,
      { dy, filter: kernel },
      { inputShape, pad, strides: geometry.stride, dilations: 1, dataFormat: 'NHWC' },
    );
  const pad = namedPadding(x, kernel, geometry);
  if (pad) return backprop(x.shape, pad);
  const [[top, bottom], [left, right]] = geometry.padding;
  const [batch, height, width, channels] = x.shape;
  return tf.slice(
    backprop([batch, top + height + bottom, left + width + right, channels], 'valid'),
    [0, top, left, 0],
    x.shape,
  );
}

export function convKernelGradient(dy: tf.Tensor, x: tf.Tensor, kernel: tf.Tensor, geometry: ConvGeometry): tf.Tensor {
  const { input, pad } = padded(x, kernel, geometry);
  return runKernel(
    geometry.depthwise ? tf.DepthwiseConv2dNativeBackpropFilter : tf.Conv2DBackpropFilter,
    { x: input, dy },
    { filterShape: kernel.shape, pad, strides: geometry.stride, dilations: 1, dataFormat: 'NHWC' },
  );
}
