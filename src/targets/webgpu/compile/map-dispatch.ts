// Shaders for everything but convolution: one invocation for each output vector.
import { AXIS_INDEX, type Feature } from '../../../graph/feature.js';
import { samePadding } from '../../../graph/shapes.js';
import { Unsupported } from '../../../graph/unsupported.js';
import { product } from '../../../support/numbers.js';
import { activationWgsl, eachIndex, gridFor, type Lanes, LOWEST, vectorType } from '../wgsl.js';
import { Bindings, type Dispatch } from './bindings.js';
import type { Layout, View } from './layout.js';

/** Image, row, column and first channel, as WGSL expressions. */
type Position = readonly string[];

const MAX_CONCAT_INPUTS = 7;

class MapWriter {
  readonly lines: string[] = [];
  private count = 0;

  constructor(
    private readonly bindings: Bindings,
    private readonly layout: Layout,
  ) {}

  /** A feature's value, from memory or by computing it here. Its axes of size 1 broadcast. */
  read(feature: Feature, position: Position, lanes: Lanes): string {
    const at = position.map((index, axis) => (feature.shape[axis] === 1 ? '0' : index));
    if (lanes === 4 && feature.channels === 1) return `vec4(${this.read(feature, at, 1)})`;
    const view = this.layout.views.get(feature);
    if (!view) return this.compute(feature, at, lanes);
    const pixel = `((${at[0]}) * ${feature.height} + (${at[1]})) * ${feature.width} + (${at[2]})`;
    return this.bindings.load(view, pixel, `(${at[3]}) / ${lanes}`, lanes);
  }

  compute(feature: Feature, at: Position, lanes: Lanes): string {
    if (lanes === 4 && !this.keepsVectors(feature)) {
      return `vec4(${[0, 1, 2, 3].map((lane) => this.compute(feature, at.with(3, `${at[3]} + ${lane}`), 1))})`;
    }
    const { operation, inputs } = feature;
    const [x] = inputs;
    const input = (position = at, source = x): string => this.read(source, position, lanes);
    const overChannels = (start: string, step: (total: string, value: string) => string): string =>
      this.fold(start, x.channels, (total, index) => step(total, input(at.with(3, index))));
    const type = vectorType(lanes);

    switch (operation.kind) {
      case 'add':
      case 'multiply':
        return `(${input()} ${operation.kind === 'add' ? '+' : '*'} ${input(at, inputs[1])})`;
      case 'activate':
        return `(${activationWgsl(operation.activation, this.define(input()), type)})`;
      case 'resize':
        return input([
          at[0],
          `(${at[1]}) * ${x.height} / ${feature.height}`,
          `(${at[2]}) * ${x.width} / ${feature.width}`,
          at[3],
        ]);
      case 'slice': {
        const axis = AXIS_INDEX[operation.axis];
        return input(at.with(axis, `${at[axis]} + ${operation.start}`));
      }
      case 'reshape': {
        const flat = this.define(`((${at[1]}) * ${feature.width} + (${at[2]})) * ${feature.channels} + (${at[3]})`);
        return input([
          at[0],
          `${flat} / ${x.width! * x.channels}`,
          `${flat} / ${x.channels} % ${x.width}`,
          `${flat} % ${x.channels}`,
        ]);
      }
      case 'concat': {
        if (inputs.length > MAX_CONCAT_INPUTS)
          throw new Unsupported(`it joins over ${MAX_CONCAT_INPUTS} maps along their ${operation.axis}`);
        const axis = AXIS_INDEX[operation.axis];
        let start = 0;
        return inputs.reduce((earlier, part) => {
          const index = `${at[axis]} - ${start}`;
          start += part.shape[axis]!;
          return `select(${earlier}, ${input(at.with(axis, `clamp(${index}, 0, ${part.shape[axis]! - 1})`), part)}, ${index} >= 0)`;
        }, `${type}(0.0)`);
      }
      case 'mean':
      case 'max': {
        const axis = AXIS_INDEX[operation.axes[0]];
        const value = (index: string): string => input(at.with(axis, index));
        if (operation.kind === 'max')
          return this.fold(`${type}(${LOWEST})`, x.shape[axis]!, (best, index) => `max(${best}, ${value(index)})`);
        return `(${this.fold(`${type}(0.0)`, x.shape[axis]!, (total, index) => `${total} + ${value(index)}`)} / ${x.shape[axis]}.0)`;
      }
      case 'maxPool': {
        const { size, stride, pad } = operation;
        const before = samePadding(x.shape, [size, size], stride).map(([zeros]) => (pad === 'same' ? zeros : 0));
        // Clamping repeats an edge value that is in the window anyway.
        const inside = (axis: number, tap: string): string =>
          `clamp((${at[axis]}) * ${stride} - ${before[axis - 1]} + ${tap}, 0, ${x.shape[axis]! - 1})`;
        return this.fold(
          `${type}(${LOWEST})`,
          size * size,
          (best, tap) =>
            `max(${best}, ${input([at[0], inside(1, `${tap} / ${size}`), inside(2, `${tap} % ${size}`), at[3]])})`,
        );
      }
      case 'shares':
        return `(${input()} / ${overChannels(`f32(${operation.epsilon})`, (total, value) => `${total} + ${value}`)})`;
      case 'softmax': {
        const peak = overChannels(`f32(${LOWEST})`, (best, value) => `max(${best}, ${value})`);
        return `(exp(${input()} - ${peak}) / ${overChannels('0.0', (total, value) => `${total} + exp(${value} - ${peak})`)})`;
      }
      default:
        throw new Error(`A ${operation.kind} step has no shader of this kind.`);
    }
  }

  /** Whether four neighbouring output channels come from four neighbouring, aligned input channels. */
  private keepsVectors({ operation, inputs: [x] }: Feature): boolean {
    if (operation.kind === 'shares' || operation.kind === 'softmax') return false;
    if (operation.kind === 'slice' && operation.axis === 'channels')
      return operation.start! % 4 === 0 && x.channels % 4 === 0;
    return operation.kind !== 'reshape' || x.channels % 4 === 0;
  }

  private define(expression: string, keyword = 'let'): string {
    const name = `v${this.count++}`;
    this.lines.push(`${keyword} ${name} = ${expression};`);
    return name;
  }

  private fold(start: string, count: number, step: (total: string, index: string) => string): string {
    const total = this.define(start, 'var');
    const index = `${total}Index`;
    this.lines.push(`for (var ${index} = 0; ${index} < ${count}; ${index}++) {`);
    const next = step(total, index);
    this.lines.push(`${total} = ${next}; }`);
    return total;
  }
}

/** Writes `feature` to `target`, by computing it or by copying it from where it already is. */
export function mapDispatch(feature: Feature, target: View, layout: Layout, how: 'compute' | 'read'): Dispatch {
  const bindings = new Bindings(target);
  const { lanes } = bindings;
  const { height, width, channels } = feature;
  const count = product(feature.shape as readonly number[]) / lanes;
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
