import { type Lanes, WORKGROUP_SIZE } from '../wgsl.js';
import type { Storage, View } from './layout.js';

/** One shader run. The first storage is the one that it writes. */
export interface Dispatch {
  source: string;
  storages: Storage[];
  workgroups: [number, number, number];
}

const ELEMENT_TYPES = { scalar: 'f32', vector: 'vec4<f32>', halves: 'vec2<u32>' };

export function entryPoint(body: string): string {
  return `
    @compute @workgroup_size(${WORKGROUP_SIZE})
    fn main(
      @builtin(workgroup_id) workgroupId: vec3<u32>,
      @builtin(num_workgroups) numWorkgroups: vec3<u32>,
      @builtin(local_invocation_index) localIndex: u32,
    ) { ${body} }`;
}

const HALF_HELPERS = `
  fn unpackHalves(bits: vec2<u32>) -> vec4<f32> { return vec4(unpack2x16float(bits.x), unpack2x16float(bits.y)); }
  fn packHalves(value: vec4<f32>) -> vec2<u32> {
    let finite = clamp(value, vec4(-65504.0), vec4(65504.0));
    return vec2(pack2x16float(finite.xy), pack2x16float(finite.zw));
  }`;

/** Writes one shader's loads and stores, and keeps track of the buffers that they need. */
export class Bindings {
  private readonly storages: Storage[];

  constructor(private readonly target: View) {
    this.storages = [target.storage];
  }

  /** How many channels each store writes. */
  get lanes(): Lanes {
    return this.target.storage.element === 'scalar' ? 1 : 4;
  }

  /** `lanes` channels from the group number `group`, counted in `lanes`. */
  load(view: View, pixel: string, group: string, lanes: Lanes): string {
    const { storage, offset } = view;
    if (!this.storages.includes(storage)) this.storages.push(storage);
    const buffer = `buffer${this.storages.indexOf(storage)}`;
    const vectorAt = (index: string): string =>
      storage.element === 'halves' ? `unpackHalves(${buffer}[${index}])` : `${buffer}[${index}]`;
    if (lanes === 1) {
      const index = `((${pixel}) * ${storage.pitch} + ${offset} + (${group}))`;
      return storage.element === 'scalar' ? `${buffer}[${index}]` : `${vectorAt(`${index} / 4`)}[${index} % 4]`;
    }
    if (storage.element !== 'scalar') return vectorAt(`(${pixel}) * ${storage.pitch / 4} + ${offset / 4} + (${group})`);
    return `vec4(${[0, 1, 2, 3].map((lane) => this.load(view, pixel, `(${group}) * 4 + ${lane}`, 1))})`;
  }

  store(pixel: string, group: string, value: string): string {
    const { storage, offset } = this.target;
    const stored = storage.element === 'halves' ? `packHalves(${value})` : value;
    return `buffer0[(${pixel}) * ${storage.pitch / this.lanes} + ${offset / this.lanes} + (${group})] = ${stored}`;
  }

  dispatch(body: string, workgroups: Dispatch['workgroups']): Dispatch {
    const { storages } = this;
    // A shader may read one slice of a concat and write another, so its target is bound once, for both.
    const declarations = storages.map(
      ({ element }, index) =>
        `@group(0) @binding(${index}) var<storage, ${index === 0 ? 'read_write' : 'read'}> buffer${index}: array<${ELEMENT_TYPES[element]}>;`,
    );
    const helpers = storages.some(({ element }) => element === 'halves') ? HALF_HELPERS : '';
    return { source: [...declarations, helpers, entryPoint(body)].join('\n'), storages, workgroups };
  }
}
