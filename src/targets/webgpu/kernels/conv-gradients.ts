import * as tf from '@tensorflow/tfjs';
import type { Kernel } from '../../../graph/feature.js';
import type { ConvGradientAttributes } from '../../../graph/primitives/conv.js';
import type { Padding } from '../../../graph/windows.js';
import { product, range } from '../../../support/numbers.js';
import { eachIndex, gridFor, lanesFor, unrolled, vectorType } from '../wgsl.js';
import { runConv } from './conv.js';
import { chunkCount, sumRows } from './per-channel.js';
import { runProgram } from './program.js';

/** The kernel turned by half a circle and, unless it is depthwise, with inputs and outputs swapped. */
function reverseKernel(kernel: tf.Tensor, depthwise: boolean): tf.Tensor {
  const [height, width, inputs, outputs] = kernel.shape;
  return runProgram({
    key: 'reverseKernel',
    inputs: { kernel: { tensor: kernel, lanes: 1 } },
    output: { shape: depthwise ? kernel.shape : [height, width, outputs, inputs], lanes: 1 },
    workgroups: gridFor(kernel.size),
    parameters: { count: kernel.size },
    body: () => `
      ${eachIndex('uniforms.count')}
      let shape = uniforms.kernelShape;
      let tap = shape[0] * shape[1] - 1 - index / (shape[2] * shape[3]);
      result[index] = kernel[(tap * shape[2] + index % shape[2]) * shape[3] + index / shape[2] % shape[3]];`,
  });
}

/** A convolution of `dy`, spread out by the stride, with the reversed kernel. */
export const inputGradient: Kernel<ConvGradientAttributes> = ([dy, kernel], { attributes }) => {
  const { depthwise, stride, shape } = attributes;
  const padding = attributes.padding.map(([before], axis) => [
    kernel.shape[axis] - 1 - before,
    0,
  ]) as unknown as Padding;
  return runConv([dy, reverseKernel(kernel, depthwise)], { depthwise, stride: 1, padding }, shape, stride);
};

/** Each invocation sums a block of the kernel's gradient over a chunk of the pixels. A second pass adds the chunks. */
export const kernelGradient: Kernel<ConvGradientAttributes> = ([dy, x], { attributes }) => {
  const { depthwise, stride, padding, shape } = attributes;
  const [height, width, inChannels] = shape;
  const outChannels = dy.shape[3]!;
  const [inLanes, outLanes] = [lanesFor(inChannels), lanesFor(outChannels)];
  const [inVectors, outVectors] = [inChannels / inLanes, outChannels / outLanes];
  const [blockIn, blockOut] = [inVectors, outVectors].map((count) =>
    depthwise ? 1 : range(4).findLast((size) => count % size === 0)!,
  );
  const blocks = [height * width, depthwise ? 1 : inVectors / blockIn, outVectors / blockOut];
  const perChunk = blocks[0] * blocks[1] * blocks[2];
  const pixels = dy.size / outChannels;
  const chunks = chunkCount(pixels, perChunk);

  const rows = depthwise ? 1 : blockIn * inLanes;
  const eachSum = (statement: (sum: string, row: number, v: number) => string): string =>
    unrolled(rows, (row) => unrolled(blockOut, (v) => statement(`sum${row}_${v}`, row, v)));
  const input = (row: number): string => (depthwise || inLanes === 1 ? `x${row}` : `x${row >> 2}[${row & 3}]`);

  const partial = runProgram({
    key: `kernelGradient_${JSON.stringify([depthwise, stride, padding, height, width, inLanes, outLanes, blockIn, blockOut])}`,
    inputs: { x: { tensor: x, lanes: inLanes }, dy: { tensor: dy, lanes: outLanes } },
    output: { shape: [chunks, product(shape)], lanes: outLanes },
    workgroups: gridFor(chunks * perChunk),
    parameters: {
      count: chunks * perChunk,
      pixels,
      span: Math.ceil(pixels / chunks),
      inBlocks: blocks[1],
      outBlocks: blocks[2],
    },
    body: () => `
      ${eachIndex('uniforms.count')}
      let inShape = uniforms.xShape;
      let outShape = uniforms.dyShape;
      let inVectors = inShape[3] / ${inLanes};
      let outVectors = outShape[3] / ${outLanes};
      let firstOut = index % uniforms.outBlocks * ${blockOut};
      let block = index / uniforms.outBlocks;
      let firstIn = ${depthwise ? 'firstOut' : `block % uniforms.inBlocks * ${blockIn}`};
      let tap = block / uniforms.inBlocks % ${blocks[0]};
      let shift = vec2(tap / ${width} - ${padding[0][0]}, tap % ${width} - ${padding[1][0]});
      let start = block / uniforms.inBlocks / ${blocks[0]} * uniforms.span;
      var image = start / (outShape[1] * outShape[2]);
      var cell = vec2(start / outShape[2] % outShape[1], start % outShape[2]);
      ${eachSum((sum) => `var ${sum} = ${vectorType(outLanes)}(0.0);`)}
      for (var pixel = start; pixel < min(start + uniforms.span, uniforms.pixels); pixel++) {
        let at = cell * ${stride} + shift;
        if (all(at >= vec2(0)) && all(at < inShape.yz)) {
          let source = ((image * inShape[1] + at.x) * inShape[2] + at.y) * inVectors + firstIn;
          ${unrolled(blockIn, (u) => `let x${u} = x[source + ${u}];`)}
          ${unrolled(blockOut, (v) => `let dy${v} = dy[pixel * outVectors + firstOut + ${v}];`)}
          ${eachSum((sum, row, v) => `${sum} += ${input(row)} * dy${v};`)}
        }
        cell.y++;
        if (cell.y == outShape[2]) { cell = vec2(cell.x + 1, 0); }
        if (cell.x == outShape[1]) { cell.x = 0; image++; }
      }
      ${eachSum((sum, row, v) => `result[(block * ${rows} + ${row}) * outVectors + firstOut + ${v}] = ${sum};`)}`,
  });
  return chunks === 1 ? tf.reshape(partial, shape) : sumRows('partial', { maps: { partial } }, shape);
};
