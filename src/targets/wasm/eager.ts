import * as tf from '@tensorflow/tfjs';
import { withKernel } from '../../graph/passes/rewrite.js';
import { type ConvGeometry, convInputGradient, convKernelGradient } from '../../graph/primitives/conv.js';
import { OptionError } from '../../support/errors.js';
import { type Attributes, AvgPoolGrad, type Correction, type Corrections, poolWindow } from '../corrections.js';
import type { EagerTarget } from '../target.js';
import { inputGradient, kernelGradient, type Sliding } from './conv-gradients.js';

function slidingOf(input: number[], kernel: number[], depthwise: boolean, attributes: Attributes): Sliding {
  const { strides, dilations, pad, dimRoundingMode } = attributes;
  const { strideHeight, strideWidth, padInfo } = tf.backend_util.computeConv2DInfo(
    input as Attributes['inputShape'],
    kernel as Attributes['filterShape'],
    strides,
    dilations ?? 1,
    pad,
    dimRoundingMode,
  );
  return {
    depthwise,
    strides: [strideHeight, strideWidth],
    padding: [
      [padInfo.top, padInfo.bottom],
      [padInfo.left, padInfo.right],
    ],
  };
}

/** At some strides the backend works out 'same' wrongly, so it is given the numbers. */
const withExplicitPadding: Correction = (inputs, attributes, stock) => {
  if (attributes.pad !== 'same' || [attributes.strides].flat().every((stride) => stride === 1))
    return stock(inputs, attributes);
  const { padding } = slidingOf(inputs.x.shape, inputs.filter.shape, false, attributes);
  return stock(inputs, { ...attributes, pad: [[0, 0], ...padding, [0, 0]] as Attributes['pad'] });
};

const backpropFilter =
  (depthwise: boolean): Correction =>
  ({ x, dy }, attributes) => {
    if (attributes.dataFormat === 'NCHW') throw new OptionError('The wasm backend needs the channels last.');
    const { filterShape } = attributes;
    return kernelGradient(dy, x, filterShape, slidingOf(x.shape, filterShape, depthwise, attributes));
  };

const corrections: Corrections = {
  AvgPoolGrad,
  Conv2D: withExplicitPadding,
  FusedConv2D: withExplicitPadding,
  DepthwiseConv2dNative: withExplicitPadding,
  FusedDepthwiseConv2D: withExplicitPadding,

  // The backend lacks these four.
  Conv2DBackpropFilter: backpropFilter(false),
  DepthwiseConv2dNativeBackpropFilter: backpropFilter(true),
  DepthwiseConv2dNativeBackpropInput({ dy, filter }, attributes) {
    const { inputShape } = attributes;
    return inputGradient(dy, inputShape, filter, slidingOf(inputShape, filter.shape, true, attributes));
  },
  UnsortedSegmentSum({ x, segmentIds }, { numSegments }) {
    const segments = tf.reshape(tf.range(0, numSegments, 1, 'int32'), [-1, 1]);
    const members = tf.cast(tf.equal(segments, tf.reshape(segmentIds, [1, -1])), 'float32');
    const sums = tf.matMul(members, tf.cast(tf.reshape(x, [segmentIds.size, -1]), 'float32'));
    return tf.cast(tf.reshape(sums, [numSegments, ...x.shape.slice(segmentIds.rank)]), x.dtype);
  },

  // The stock one is wrong for a window of negative values, and gives a tie to the last maximum.
  MaxPoolGrad({ dy, input: x }, attributes) {
    const [, height, width, channels] = x.shape;
    const [, outHeight, outWidth] = dy.shape;
    const { strideHeight, strideWidth, filterHeight, filterWidth, padInfo } = poolWindow(x, attributes);
    // Reading is a copy within the process on this backend.
    const values = x.dataSync();
    const upstream = dy.dataSync();
    const gradient = new Float32Array(x.size);
    for (let out = 0; out < upstream.length; out++) {
      const cell = Math.floor(out / channels);
      const line = Math.floor(cell / outWidth);
      const image = Math.floor(line / outHeight);
      const top = (line % outHeight) * strideHeight - padInfo.top;
      const left = (cell % outWidth) * strideWidth - padInfo.left;
      let winner = -1;
      for (let row = Math.max(0, top); row < Math.min(height, top + filterHeight); row++) {
        for (let column = Math.max(0, left); column < Math.min(width, left + filterWidth); column++) {
          const at = ((image * height + row) * width + column) * channels + (out % channels);
          if (winner < 0 || values[at] > values[winner]) winner = at;
        }
      }
      gradient[winner] += upstream[out];
    }
    return tf.tensor(gradient, x.shape);
  },
};

const sliding = ({ depthwise, stride, padding }: ConvGeometry): Sliding => ({
  depthwise,
  strides: [stride, stride],
  padding,
});

export const wasm: EagerTarget = {
  corrections,
  rules: [
    // The backend's own kernel for this is a plain loop, far slower than its forward one.
    withKernel(convInputGradient, ([dy, kernel], node) =>
      inputGradient(dy, node.sizes, kernel, sliding(node.attributes)),
    ),
    withKernel(convKernelGradient, ([dy, x], node) => kernelGradient(dy, x, node.sizes, sliding(node.attributes))),
  ],
};
