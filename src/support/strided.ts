import { product } from './numbers.js';

interface HostTensor {
  shape: readonly number[];
  values: Float32Array;
}

/** A strided view's values, in row-major order. */
export function gather(stored: Float32Array, shape: readonly number[], strides: readonly number[]): Float32Array {
  const values = new Float32Array(product(shape));
  let next = 0;
  const fill = (axis: number, start: number): void => {
    const [size = 1, stride = 0] = [shape[axis], strides[axis]];
    if (axis >= shape.length - 1)
      for (let index = 0; index < size; index++) values[next++] = stored[start + index * stride];
    else for (let index = 0; index < size; index++) fill(axis + 1, start + index * stride);
  };
  if (values.length > 0) fill(0, 0);
  return values;
}

export function transpose({ shape, values }: HostTensor, order: readonly number[]): HostTensor {
  const turned = order.map((axis) => shape[axis]);
  return {
    shape: turned,
    values: gather(
      values,
      turned,
      order.map((axis) => product(shape.slice(axis + 1))),
    ),
  };
}
