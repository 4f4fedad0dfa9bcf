// Builds the shader for anything but a convolution: one invocation for each output vector.
import type { Feature } from '../../../graph/feature.js';
import { product } from '../../../support/numbers.js';
import { eachIndex, gridFor, type Lanes } from '../wgsl.js';
import { Bindings, type Dispatch } from './bindings.js';
import type { Layout, View } from './layout.js';
import { type Position, type ShaderWriter, writeValue } from './map-shaders.js';

/** Collects the statements that a shader's expressions need. A subclass says where features are read from. */
export abstract class StatementWriter implements ShaderWriter {
  readonly lines: string[] = [];
  private count = 0;

  abstract read(feature: Feature, position: Position, lanes: Lanes): string;

  compute(feature: Feature, at: Position, lanes: Lanes): string {
    return writeValue(this, feature, at, lanes);
  }

  define(expression: string, keyword = 'let'): string {
    const name = `v${this.count++}`;
    this.lines.push(`${keyword} ${name} = ${expression};`);
    return name;
  }

  fold(start: string, count: number, step: (total: string, index: string) => string): string {
    const total = this.define(start, 'var');
    const index = `${total}Index`;
    this.lines.push(`for (var ${index} = 0; ${index} < ${count}; ${index}++) {`);
    const next = step(total, index);
    this.lines.push(`${total} = ${next}; }`);
    return total;
  }
}

class MapWriter extends StatementWriter {
  constructor(
    private readonly bindings: Bindings,
    private readonly layout: Layout,
  ) {
    super();
  }

  read(feature: Feature, position: Position, lanes: Lanes): string {
    const at = position.map((index, axis) => (feature.shape[axis] === 1 ? '0' : index));
    if (lanes === 4 && feature.channels === 1) return `vec4(${this.read(feature, at, 1)})`;
    const view = this.layout.views.get(feature);
    if (!view) return this.compute(feature, at, lanes);
    const pixel = `((${at[0]}) * ${feature.height} + (${at[1]})) * ${feature.width} + (${at[2]})`;
    return this.bindings.load(view, pixel, `(${at[3]}) / ${lanes}`, lanes);
  }
}

/** Writes `feature` to `target`, by computing it or by copying it from where it already is. */
export function mapDispatch(feature: Feature, target: View, layout: Layout, how: 'compute' | 'read'): Dispatch {
  const bindings = new Bindings(target);
  const { lanes } = bindings;
  const { height, width, channels } = feature;
  const count = product(feature.sizes) / lanes;
  const writer = new MapWriter(bindings, layout);
  const value = writer[how](feature, ['image', 'row', 'column', 'channel'], lanes);
  const body = `
    ${eachIndex(count)}
    let pixel = index / ${channels / lanes};
    let channel = index % ${channels / lanes} * ${lanes};
    let image = pixel / ${height! * width!};
    let row = pixel / ${width} % ${height};
    let column = pixel % ${width};
    ${writer.lines.join('\n')}
    ${bindings.store('pixel', `channel / ${lanes}`, value)};`;
  return bindings.dispatch(body, gridFor(count));
}
