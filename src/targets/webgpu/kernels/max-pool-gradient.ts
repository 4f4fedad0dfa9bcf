import type * as tf from '@tensorflow/tfjs';
import { eachIndex, gridFor, lanesFor, vectorType } from '../wgsl.js';
import { runProgram } from './program.js';

/** Finds each window's first maximum, as PyTorch does, then has each input collect from the windows that it won. */
export function maxPoolGradient(
  dy: tf.Tensor,
  x: tf.Tensor,
  y: tf.Tensor,
  window: tf.backend_util.Conv2DInfo,
): tf.Tensor {
  const lanes = lanesFor(x.shape[3]!);
  const type = vectorType(lanes);
  const { top, left } = window.padInfo;
  const size = `vec2(${window.filterHeight}, ${window.filterWidth})`;
  const stride = `vec2(${window.strideHeight}, ${window.strideWidth})`;
  const key = JSON.stringify([lanes, size, stride, top, left]);

  /** Starts an invocation, and loops over the cells `first` to `last` of the map `other` with `there` as their index. */
  const scan = (other: string, first: string, last: string, statement: string): string => `
    ${eachIndex('uniforms.count')}
    let shape = uniforms.outShape;
    let other = uniforms.${other}Shape;
    let groups = shape[3] / ${lanes};
    let pixel = index / groups;
    let image = pixel / (shape[1] * shape[2]);
    let cell = vec2(pixel / shape[2] % shape[1], pixel % shape[2]);
    let margin = vec2(${top}, ${left});
    let first = max(${first}, vec2(0));
    let last = min(${last}, other.yz - 1);
    var total = ${type}(0.0);
    for (var row = last.x; row >= first.x; row--) {
      for (var column = last.y; column >= first.y; column--) {
        let there = ((image * other[1] + row) * other[2] + column) * groups + index % groups;
        ${statement}
      }
    }
    result[index] = total;`;

  const winners = runProgram({
    key: `poolWinners_${key}`,
    inputs: { x: { tensor: x, lanes }, y: { tensor: y, lanes } },
    output: { shape: y.shape, lanes },
    workgroups: gridFor(y.size / lanes),
    parameters: { count: y.size / lanes },
    body: () =>
      scan(
        'x',
        `cell * ${stride} - margin`,
        `cell * ${stride} - margin + ${size} - 1`,
        `total = select(total, ${type}(f32(row * other[2] + column)), x[there] == y[index]);`,
      ),
  });
  return runProgram({
    key: `poolGradient_${key}`,
    inputs: { dy: { tensor: dy, lanes }, winners: { tensor: winners, lanes } },
    output: { shape: x.shape, lanes },
    workgroups: gridFor(x.size / lanes),
    parameters: { count: x.size / lanes },
    body: () =>
      scan(
        'dy',
        `(cell + margin - ${size} + ${stride}) / ${stride}`,
        `(cell + margin) / ${stride}`,
        `total += select(${type}(0.0), dy[there], winners[there] == ${type}(f32(cell.x * shape[2] + cell.y)));`,
      ),
  });
}
