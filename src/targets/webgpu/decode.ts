// Decodes and filters on the device, so that only candidates are read back. It is tested against decode.ts.
import { BOX_FIELDS } from '../../boxes/nms.js';
import { range, sum } from '../../support/numbers.js';
import type { Decoder, Target } from '../target.js';
import { entryPoint } from './compile/bindings.js';
import { bind, encodePass, pipelineFor } from './compile/pipelines.js';
import {
  bufferOf,
  checkBufferSize,
  sharedEncoder,
  uniformBuffer,
  type WebgpuBackend,
  webgpuBackend,
} from './device.js';
import { eachIndex, gridFor } from './wgsl.js';

type HeadLevel = Parameters<NonNullable<Target['decoder']>>[0][number];

/** Read with the count, so that a usual frame takes one round trip. */
const FIRST_READ_ROWS = 512;

function shaderFor({ anchors, stride }: HeadLevel, fields: number): string {
  return `
    struct Row { image: i32, place: i32, values: array<f32, ${fields}> }
    struct Found { count: atomic<u32>, rows: array<Row> }
    struct Settings { slots: i32, rows: i32, columns: i32, firstPlace: i32, minScore: f32 }
    @group(0) @binding(0) var<storage, read_write> found: Found;
    @group(0) @binding(1) var<storage, read> logits: array<f32>;
    @group(0) @binding(2) var<uniform> settings: Settings;
    fn gate(slot: i32, field: i32) -> f32 { return 1.0 / (1.0 + exp(min(-logits[slot * ${fields} + field], 80.0))); }
    ${entryPoint(`
      ${eachIndex('settings.slots')}
      let objectness = gate(index, 4);
      if (objectness < settings.minScore) { return; }
      var best = ${fields === BOX_FIELDS + 1 ? '1.0' : '0.0'};
      for (var field = ${BOX_FIELDS}; field < ${fields}; field++) { best = max(best, gate(index, field)); }
      if (objectness * best < settings.minScore) { return; }

      let cells = settings.rows * settings.columns;
      let anchor = index % ${anchors.length};
      let cell = index / ${anchors.length} % cells;
      var anchors = array(${anchors.map((anchor) => `vec2<f32>(${anchor})`)});
      let corner = vec2<f32>(vec2(cell % settings.columns, cell / settings.columns));
      let centre = (2.0 * vec2(gate(index, 0), gate(index, 1)) - 0.5 + corner) * ${stride}.0;
      let root = 2.0 * vec2(gate(index, 2), gate(index, 3));
      let box = vec4(centre, root * root * anchors[anchor]);

      let row = &found.rows[atomicAdd(&found.count, 1u)];
      (*row).image = index / ${anchors.length} / cells;
      (*row).place = settings.firstPlace + anchor * cells + cell;
      for (var field = 0; field < 4; field++) { (*row).values[field] = box[field]; }
      for (var field = 4; field < ${fields}; field++) { (*row).values[field] = gate(index, field); }`)}`;
}

async function readBack(backend: WebgpuBackend, source: GPUBuffer, size: number): Promise<ArrayBuffer> {
  const staging = backend.device.createBuffer({ size, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
  try {
    sharedEncoder(backend).copyBufferToBuffer(source, 0, staging, 0, size);
    backend.submitQueue();
    await staging.mapAsync(GPUMapMode.READ);
    return staging.getMappedRange().slice(0);
  } finally {
    staging.destroy();
  }
}

/** Rows arrive in any order. Sorting them restores that of decode.ts, which settles equal scores. */
function rowsByImage(bytes: ArrayBuffer, batchSize: number, fields: number): Float32Array[] {
  const [integers, floats] = [new Int32Array(bytes), new Float32Array(bytes)];
  const starts = range(integers[0])
    .map((row) => 1 + row * (2 + fields))
    .sort((a, b) => integers[a + 1] - integers[b + 1]);
  return range(batchSize).map((image) => {
    const own = starts.filter((start) => integers[start] === image);
    const rows = new Float32Array(own.length * fields);
    own.forEach((start, row) => rows.set(floats.subarray(start + 2, start + 2 + fields), row * fields));
    return rows;
  });
}

export async function webgpuDecoder(levels: readonly HeadLevel[], classCount: number): Promise<Decoder> {
  const backend = webgpuBackend();
  const { device } = backend;
  const fields = BOX_FIELDS + classCount;
  const bytesFor = (rows: number): number => 4 * (1 + rows * (2 + fields));
  const pipelines = await Promise.all(levels.map((level) => pipelineFor(device, shaderFor(level, fields))));

  return async (heads, minScore) => {
    const slots = heads.map((head) => head.size / fields);
    checkBufferSize(device, bytesFor(sum(slots)));
    const found = device.createBuffer({
      size: bytesFor(sum(slots)),
      usage: GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC,
    });
    const settings = heads.map(({ shape: [, rows, columns] }, level) => {
      const values = Int32Array.of(slots[level], rows!, columns!, sum(slots.slice(0, level)), 0);
      new Float32Array(values.buffer)[4] = minScore;
      return uniformBuffer(device, values);
    });
    try {
      const commands = heads.map((head, level) =>
        bind(device, pipelines[level], [found, bufferOf(backend, head), settings[level]], gridFor(slots[level])),
      );
      encodePass(sharedEncoder(backend), commands);
      let bytes = await readBack(backend, found, bytesFor(Math.min(FIRST_READ_ROWS, sum(slots))));
      const [count] = new Int32Array(bytes);
      if (count > FIRST_READ_ROWS) bytes = await readBack(backend, found, bytesFor(count));
      return rowsByImage(bytes, heads[0].shape[0], fields);
    } finally {
      for (const buffer of [found, ...settings]) buffer.destroy();
    }
  };
}
