// Elementwise arithmetic, and the sums that undo its broadcasting.
import * as tf from '@tensorflow/tfjs';
import { range } from '../../support/numbers.js';
import { type Dim, type Feature, givenShape, type Primitive, primitive, sameShape, showShapes } from '../feature.js';
import { reshaped, sharedSize } from './layout.js';
import { computedConstant } from './sources.js';

export type Operand = Feature | number;

/** Shapes are lined up at their last axis, and axes of size 1 broadcast. */
function broadcastShape(name: string, inputs: readonly Feature[]): Dim[] {
  const [long, short] = inputs.toSorted((a, b) => b.shape.length - a.shape.length).map(({ shape }) => shape);
  return long.map((size, axis) => {
    const other = axis - long.length + short.length < 0 ? 1 : short.at(axis - long.length)!;
    if (size === 1 || other === 1 || size === other) return size === 1 ? other : size;
    return sharedSize(inputs, axis, () => `cannot ${name} ${showShapes(inputs)}`);
  });
}

/** Sums a gradient over the axes along which `x` was broadcast. */
export function sumTo(dy: Feature, x: Feature): Feature {
  const rank = dy.shape.length;
  const axes = range(rank).filter((axis) => dy.shape[axis] !== (x.shape[axis - rank + x.shape.length] ?? 1));
  return reshaped(axes.length > 0 ? sum.apply([dy], { axes }) : dy, x.shape);
}

function binary(
  name: string,
  kernel: (a: tf.Tensor, b: tf.Tensor) => tf.Tensor,
  gradient: (dy: Feature, a: Feature, b: Feature, y: Feature) => Feature[],
): Primitive {
  return primitive({
    name,
    channels: 'separate',
    shape: (inputs) => broadcastShape(name, inputs),
    kernel: ([a, b]) => kernel(a, b),
    gradient: (dy, y) => gradient(dy, y.inputs[0], y.inputs[1], y).map((part, side) => sumTo(part, y.inputs[side])),
  });
}

export const add = binary('add', tf.add, (dy) => [dy, dy]);
export const subtract = binary('subtract', tf.sub, (dy) => [dy, times(dy, -1)]);
export const multiply = binary('multiply', tf.mul, (dy, a, b) => [times(dy, b), times(dy, a)]);
export const divide = binary('divide', tf.div, (dy, _, b, y) => [over(dy, b), over(times(dy, y), times(b, -1))]);

/** A number with the rank of `like`, since some targets know only feature maps. */
export const scalar = (value: number, like: Feature): Feature =>
  computedConstant(
    like.shape.map(() => 1),
    () => value,
  );

function withNumbers(operation: Primitive, a: Operand, b: Operand): Feature {
  const feature = (typeof a === 'number' ? b : a) as Feature;
  return operation.apply([a, b].map((one) => (typeof one === 'number' ? scalar(one, feature) : one)));
}

export const plus = (a: Operand, b: Operand): Feature => withNumbers(add, a, b);
export const minus = (a: Operand, b: Operand): Feature => withNumbers(subtract, a, b);
export const times = (a: Operand, b: Operand): Feature => withNumbers(multiply, a, b);
export const over = (a: Operand, b: Operand): Feature => withNumbers(divide, a, b);
export const lerp = (from: Feature, to: Feature, share: Operand): Feature => plus(from, times(minus(to, from), share));

export const sqrt = primitive({
  name: 'sqrt',
  shape: sameShape,
  kernel: ([x]) => tf.sqrt(x),
  gradient: (dy, y) => [over(dy, times(y, 2))],
});

/** 1 above zero, and otherwise 0. */
export const step = primitive({
  name: 'step',
  shape: sameShape,
  kernel: ([x]) => tf.step(x),
  gradient: () => [undefined],
});

export const reducedShape = ([x]: readonly Feature[], { axes }: { axes: readonly number[] }): Dim[] =>
  x.shape.map((size, axis) => (axes.includes(axis) ? 1 : size));

/** The axes are kept with size 1. */
export const sum: Primitive<{ axes: number[] }> = primitive({
  name: 'sum',
  shape: reducedShape,
  kernel: ([x], { attributes }) => tf.sum(x, attributes.axes, true),
  gradient: (dy, { inputs: [{ shape }] }) => [broadcast.apply([dy], { shape })],
});

export const broadcast: Primitive<{ shape: readonly Dim[] }> = primitive({
  name: 'broadcast',
  shape: givenShape,
  // Several backends' `tile` is slow.
  kernel: ([x], { sizes }) => tf.add(x, tf.zeros(sizes)),
  gradient: (dy, { inputs: [x] }) => [sumTo(dy, x)],
});

export const zerosLike = (x: Feature): Feature => broadcast.apply([scalar(0, x)], { shape: x.shape });
