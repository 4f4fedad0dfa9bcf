// Ordinary and depthwise convolution, and the two convolutions that its gradient is made of.
import * as tf from '@tensorflow/tfjs';
import { product, sum } from '../../support/numbers.js';
import { type Dim, type Feature, givenShape, type Primitive, primitive } from '../feature.js';
import { runKernel } from '../tfjs-core.js';
import { activated, type Activation } from './activations.js';
import { plus, sumTo } from './arithmetic.js';
import { trainingBatchNormGradient } from './batch-norm.js';
import { pad, slice } from './layout.js';

/** Zeros before and after the rows, and before and after the columns. */
export type Padding = readonly [rows: [number, number], columns: [number, number]];

export interface ConvGeometry {
  depthwise: boolean;
  stride: number;
  padding: Padding;
}

export interface ConvAttributes extends ConvGeometry {
  /** Only the passes for inference set it. Such a convolution is not differentiated. */
  activation?: Activation;
}

/** PyTorch's usual padding: half the kernel on every side. */
export const centredPadding = ([height, width]: readonly number[]): Padding => [
  [height >> 1, height >> 1],
  [width >> 1, width >> 1],
];

export const NO_PADDING = centredPadding([1, 1]);

/** TensorFlow's 'same'. At stride 1 with an odd kernel it is centred; otherwise it may shift the window. */
export function samePadding(input: readonly Dim[], kernel: readonly number[], stride: number): Padding {
  const along = (axis: number): [number, number] => {
    const total = Math.max(0, kernel[axis] - (input[axis + 1]! % stride || stride));
    return [total >> 1, total - (total >> 1)];
  };
  return [along(0), along(1)];
}

/** TensorFlow's name for a padding, if it has one. Numeric padding fails on some backends, so others are added first. */
export function paddingName(
  kernel: readonly number[],
  { stride, padding }: ConvGeometry,
): 'same' | 'valid' | undefined {
  if (padding.flat().every((zeros) => zeros === 0)) return 'valid';
  return stride === 1 && String(padding) === String(samePadding([], kernel, 1)) ? 'same' : undefined;
}

/** Where a window of `kernel` lands as it slides over `input`. */
export function slidingShape(
  input: readonly Dim[],
  kernel: readonly number[],
  stride: number,
  padding: Padding,
): Dim[] {
  return input.map((size, axis) =>
    axis % 3 === 0 ? size : size && Math.floor((size + sum(padding[axis - 1]) - kernel[axis - 1]) / stride) + 1,
  );
}

export const convOutChannels = (kernel: readonly number[], depthwise: boolean): number =>
  depthwise ? kernel[2] * kernel[3] : kernel[3];

const padded = (x: Feature, padding: Padding): Feature => pad.apply([x], { zeros: [[0, 0], ...padding, [0, 0]] });

/** Takes x, a kernel of [height, width, in, out], or [height, width, in, multiplier] if depthwise, and any bias. */
export const conv: Primitive<ConvAttributes> = primitive({
  name: 'conv',
  shape: ([x, { sizes }], { depthwise, stride, padding }) =>
    slidingShape(x.shape, sizes, stride, padding).with(3, convOutChannels(sizes, depthwise)),
  macs: ({ height, width, inputs: [, kernel] }) => height! * width! * product(kernel.sizes),
  expand({ inputs: [x, kernel, bias], attributes: { activation, ...geometry } }) {
    if (bias || activation) {
      const sums = conv.apply([x, kernel], geometry);
      return activated(bias ? plus(sums, bias) : sums, activation ?? 'linear');
    }
    if (paddingName(kernel.sizes, geometry)) return undefined;
    return conv.apply([padded(x, geometry.padding), kernel], { ...geometry, padding: NO_PADDING });
  },
  kernel: ([x, kernel], { attributes }) =>
    (attributes.depthwise ? tf.depthwiseConv2d : tf.conv2d)(
      x as tf.Tensor4D,
      kernel as tf.Tensor4D,
      attributes.stride,
      paddingName(kernel.shape, attributes)!,
    ),
  gradient: (dy, { inputs: [x, kernel, bias], attributes }) => [
    convInputGradient.apply([dy, kernel], { ...attributes, shape: x.sizes }),
    convKernelGradient.apply([dy, x], { ...attributes, shape: kernel.sizes }),
    // The batch's mean cancels a bias exactly. Summing would give rounding noise, which Adam scales up to a full step.
    !bias || dy.is(trainingBatchNormGradient) ? undefined : sumTo(dy, bias),
  ],
});

/** `shape` is that of the gradient. */
export type ConvGradientAttributes = ConvGeometry & { shape: number[] };

const kernelAttributes = (kernel: number[], geometry: ConvGeometry): object => ({
  pad: paddingName(kernel, geometry),
  strides: geometry.stride,
  dilations: 1,
  dataFormat: 'NHWC',
});

/** Takes dy and the kernel. */
export const convInputGradient: Primitive<ConvGradientAttributes> = primitive({
  name: 'convInputGradient',
  shape: givenShape,
  expand({ inputs, attributes }) {
    if (paddingName(inputs[1].sizes, attributes)) return undefined;
    const { shape, padding } = attributes;
    const whole = slidingShape(shape, [1, 1], 1, padding) as number[];
    const gradient = convInputGradient.apply(inputs, { ...attributes, shape: whole, padding: NO_PADDING });
    return slice.apply([gradient], { starts: [0, padding[0][0], padding[1][0], 0], shape });
  },
  kernel: ([dy, filter], { attributes }) =>
    runKernel(
      attributes.depthwise ? tf.DepthwiseConv2dNativeBackpropInput : tf.Conv2DBackpropInput,
      { dy, filter },
      { inputShape: attributes.shape, ...kernelAttributes(filter.shape, attributes) },
    ),
});

/** Takes dy and x. */
export const convKernelGradient: Primitive<ConvGradientAttributes> = primitive({
  name: 'convKernelGradient',
  shape: givenShape,
  expand: ({ inputs: [dy, x], attributes }) =>
    paddingName(attributes.shape, attributes)
      ? undefined
      : convKernelGradient.apply([dy, padded(x, attributes.padding)], { ...attributes, padding: NO_PADDING }),
  kernel: ([dy, x], { attributes }) =>
    runKernel(
      attributes.depthwise ? tf.DepthwiseConv2dNativeBackpropFilter : tf.Conv2DBackpropFilter,
      { x, dy },
      { filterShape: attributes.shape, ...kernelAttributes(attributes.shape, attributes) },
    ),
});
