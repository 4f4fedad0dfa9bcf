// Direct convolution. Each invocation keeps a tile of pixels by channel vectors in registers, and all the
// invocations of a workgroup read the same kernel values.
import { range } from '../../support/numbers.js';
import type { Activation } from '../activations.js';
import type { ConvGeometry } from '../feature.js';
import {
  activationWgsl,
  type Lanes,
  unrolled,
  vectorType,
  WORKGROUP_INDEX,
  WORKGROUP_SIZE,
  workgroupGrid,
} from './wgsl.js';

export interface Tile {
  pixels: number;
  vectors: number;
}

export interface ConvShader extends ConvGeometry {
  kernelShape: readonly number[];
  activation: Activation;
  inLanes: Lanes;
  /** Also the width of the kernel's loads. */
  outLanes: Lanes;
  tile: Tile;
}

/** How the shader reaches its data. Arguments and results are WGSL expressions; indices count vectors. */
export interface ConvAccess {
  /** NHWC shapes, as `vec4<i32>`. */
  inShape: string;
  outShape: string;
  read(pixel: string, vector: string): string;
  readKernel(index: string): string;
  /** What happens to the sum before the activation. */
  adjust(sum: string, vector: string): string;
  write(pixel: string, vector: string, value: string): string;
}

function outChannelsOf({ kernelShape, depthwise }: ConvShader): number {
  return depthwise ? kernelShape[2] * kernelShape[3] : kernelShape[3];
}

/** The tile is narrowed to a divisor of the channel vectors, so that no channel needs a bounds check. */
function vectorsPerTile(shader: ConvShader): number {
  const outVectors = outChannelsOf(shader) / shader.outLanes;
  return range(shader.tile.vectors + 1).findLast((count) => outVectors % count === 0)!;
}

export function convWorkgroups(shader: ConvShader, outPixels: number): [number, number, number] {
  return workgroupGrid(
    Math.ceil(outPixels / (WORKGROUP_SIZE * shader.tile.pixels)),
    outChannelsOf(shader) / shader.outLanes / vectorsPerTile(shader),
  );
}

/** Adds one kernel position's products to the sums. */
function accumulateTap(shader: ConvShader, access: ConvAccess): string {
  const { inLanes, outLanes, kernelShape, tile } = shader;
  const vectors = vectorsPerTile(shader);
  const outVectors = outChannelsOf(shader) / outLanes;
  const input = (p: number, vector: string): string =>
    `select(${vectorType(inLanes)}(0.0), ${access.read(`source${p}`, vector)}, inside${p})`;

  if (shader.depthwise) {
    return unrolled(
      vectors,
      (v) => `
        let k${v} = ${access.readKernel(`tap * ${outVectors} + firstVector + ${v}`)};
        ${unrolled(tile.pixels, (p) => `sum${p}_${v} += ${input(p, `(firstVector + ${v}) / ${kernelShape[3]}`)} * k${v};`)}`,
    );
  }
  const multiplyLane = (v: number, lane: number): string => `
    let k${v}_${lane} = ${access.readKernel(`row + ${lane * outVectors + v}`)};
    ${unrolled(tile.pixels, (p) => `sum${p}_${v} += x${p}${inLanes === 4 ? `[${lane}]` : ''} * k${v}_${lane};`)}`;
  return `
    for (var c = 0; c < ${kernelShape[2] / inLanes}; c++) {
      let row = (tap * ${kernelShape[2]} + c * ${inLanes}) * ${outVectors} + firstVector;
      ${unrolled(tile.pixels, (p) => `let x${p} = ${input(p, 'c')};`)}
      ${unrolled(vectors, (v) => unrolled(inLanes, (lane) => multiplyLane(v, lane)))}
    }`;
}

/** The body of the entry point. It expects `workgroupId`, `numWorkgroups` and `localIndex` in scope. */
export function convShaderBody(shader: ConvShader, access: ConvAccess): string {
  const { stride, padding, tile } = shader;
  const [kernelHeight, kernelWidth] = shader.kernelShape;
  const vectors = vectorsPerTile(shader);
  const type = vectorType(shader.outLanes);
  const store = (p: number, v: number): string => `{
    let value = ${access.adjust(`sum${p}_${v}`, `firstVector + ${v}`)};
    ${access.write(`pixel${p}`, `firstVector + ${v}`, activationWgsl(shader.activation, 'value', type))};
  }`;
  return `
    let inShape = ${access.inShape};
    let outShape = ${access.outShape};
    let pixelCount = outShape[0] * outShape[1] * outShape[2];
    let firstPixel = ${WORKGROUP_INDEX} * ${WORKGROUP_SIZE * tile.pixels} + i32(localIndex);
    let firstVector = i32(workgroupId.y) * ${vectors};
    if (firstPixel >= pixelCount) { return; }
    ${unrolled(
      tile.pixels,
      (p) => `
      let pixel${p} = firstPixel + ${p * WORKGROUP_SIZE};
      let line${p} = pixel${p} / outShape[2];
      let image${p} = line${p} / outShape[1];
      let top${p} = (line${p} - image${p} * outShape[1]) * ${stride} - ${padding[0][0]};
      let left${p} = (pixel${p} - line${p} * outShape[2]) * ${stride} - ${padding[1][0]};
      ${unrolled(vectors, (v) => `var sum${p}_${v} = ${type}(0.0);`)}`,
    )}
    for (var tap = 0; tap < ${kernelHeight * kernelWidth}; tap++) {
      ${unrolled(
        tile.pixels,
        (p) => `
        let at${p} = vec2(top${p} + tap / ${kernelWidth}, left${p} + tap % ${kernelWidth});
        let inside${p} = pixel${p} < pixelCount && all(at${p} >= vec2(0)) && all(at${p} < inShape.yz);
        let source${p} = select(0, (image${p} * inShape[1] + at${p}.x) * inShape[2] + at${p}.y, inside${p});`,
      )}
      ${accumulateTap(shader, access)}
    }
    ${unrolled(tile.pixels, (p) => `if (pixel${p} < pixelCount) { ${unrolled(vectors, (v) => store(p, v))} }`)}`;
}
