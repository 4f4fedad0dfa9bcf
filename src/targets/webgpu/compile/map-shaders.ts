// Each primitive but the convolution as a WGSL expression for one of its values.
import type { Definition, Feature, Node } from '../../../graph/feature.js';
import { activate } from '../../../graph/primitives/activations.js';
import { add, divide, multiply, sqrt, step, subtract, sum } from '../../../graph/primitives/arithmetic.js';
import { AXIS_NAMES, concat, reshape, slice } from '../../../graph/primitives/layout.js';
import { max, mean, softmax } from '../../../graph/primitives/reductions.js';
import { maxPool, poolPadding, resize } from '../../../graph/primitives/sampling.js';
import { Unsupported } from '../../../graph/program.js';
import { activationWgsl, type Lanes, LOWEST, vectorType } from '../wgsl.js';

/** Image, row, column and first channel, as WGSL expressions. */
export type Position = readonly string[];

export interface ShaderWriter {
  /** A feature's value, from memory or by computing it here. Its axes of size 1 broadcast. */
  read(feature: Feature, at: Position, lanes: Lanes): string;
  /** Names an expression. */
  define(expression: string): string;
  /** Loops `count` times, and names the result. */
  fold(start: string, count: number, step: (total: string, index: string) => string): string;
}

interface Context extends Pick<ShaderWriter, 'define' | 'fold'> {
  at: Position;
  type: string;
  /** An input's value. Default: the first input, at the same position. */
  input(position?: Position, index?: number): string;
}

interface Shader<Attributes = unknown> {
  value(node: Node<Attributes>, context: Context): string;
  /** Whether it is worth computing again inside the shader that reads it. */
  cheap?: boolean;
  /** Whether four neighbouring output channels come from four neighbouring, aligned input channels. Default: true. */
  keepsVectors?(node: Node<Attributes>): boolean;
}

const shader = <Attributes>({ name }: Definition<Attributes>, entry: Shader<Attributes>): [string, Shader] => [
  name,
  entry,
];

const operator = (sign: string): Shader => ({
  cheap: true,
  value: (_, { input, at }) => `(${input()} ${sign} ${input(at, 1)})`,
});

/** Folds the input along an axis. */
function along(
  x: Feature,
  axis: number,
  context: Context,
  start: string,
  step: (total: string, value: string) => string,
): string {
  const { fold, input, at, type } = context;
  return fold(`${type}(${start})`, x.sizes[axis], (total, index) => step(total, input(at.with(axis, index))));
}

const larger = (a: string, b: string): string => `max(${a}, ${b})`;

function total(x: Feature, [axis, ...others]: number[], context: Context): string {
  if (others.length > 0) throw new Unsupported('it sums over several axes');
  return along(x, axis, context, '0.0', (sum, value) => `${sum} + ${value}`);
}

const MAX_CONCAT_INPUTS = 7;

const SHADERS = new Map([
  shader(add, operator('+')),
  shader(subtract, operator('-')),
  shader(multiply, operator('*')),
  shader(divide, operator('/')),
  shader(sqrt, { cheap: true, value: (_, { input }) => `sqrt(${input()})` }),
  shader(step, { cheap: true, value: (_, { input, type }) => `${type}(${input()} > ${type}(0.0))` }),
  shader(activate, {
    cheap: true,
    value: ({ attributes }, { input, define, type }) =>
      `(${activationWgsl(attributes.activation, define(input()), type)})`,
  }),
  shader(resize, {
    cheap: true,
    value: ({ inputs: [x], height, width }, { input, at }) =>
      input([at[0], `(${at[1]}) * ${x.height} / ${height}`, `(${at[2]}) * ${x.width} / ${width}`, at[3]]),
  }),
  shader(slice, {
    cheap: true,
    keepsVectors: ({ inputs: [x], attributes }) => attributes.starts[3]! % 4 === 0 && x.channels % 4 === 0,
    value: ({ attributes: { starts } }, { input, at }) => input(at.map((index, axis) => `${index} + ${starts[axis]}`)),
  }),
  shader(reshape, {
    cheap: true,
    keepsVectors: ({ inputs: [x] }) => x.channels % 4 === 0,
    value({ inputs: [x], width, channels }, { input, at, define }) {
      const flat = define(`((${at[1]}) * ${width} + (${at[2]})) * ${channels} + (${at[3]})`);
      const row = `${flat} / ${x.width! * x.channels}`;
      return input([at[0], row, `${flat} / ${x.channels} % ${x.width}`, `${flat} % ${x.channels}`]);
    },
  }),
  shader(concat, {
    keepsVectors: ({ attributes }) => attributes.axis !== 3,
    value({ inputs, attributes: { axis } }, { input, at, type }) {
      if (inputs.length > MAX_CONCAT_INPUTS)
        throw new Unsupported(`it joins over ${MAX_CONCAT_INPUTS} maps along their ${AXIS_NAMES[axis]}`);
      let start = 0;
      return inputs.reduce((earlier, { sizes }, part) => {
        const index = `${at[axis]} - ${start}`;
        start += sizes[axis];
        const value = input(at.with(axis, `clamp(${index}, 0, ${sizes[axis] - 1})`), part);
        return `select(${earlier}, ${value}, ${index} >= 0)`;
      }, `${type}(0.0)`);
    },
  }),
  shader(sum, { value: ({ inputs: [x], attributes }, context) => total(x, attributes.axes, context) }),
  shader(mean, {
    value: ({ inputs: [x], attributes: { axes } }, context) => `(${total(x, axes, context)} / ${x.shape[axes[0]]}.0)`,
  }),
  shader(max, { value: ({ inputs: [x], attributes }, context) => along(x, attributes.axis, context, LOWEST, larger) }),
  shader(softmax, {
    keepsVectors: () => false,
    value({ inputs: [x] }, context) {
      const peak = along(x, 3, context, LOWEST, larger);
      const sum = along(x, 3, context, '0.0', (soFar, value) => `${soFar} + exp(${value} - ${peak})`);
      return `(exp(${context.input()} - ${peak}) / ${sum})`;
    },
  }),
  shader(maxPool, {
    value({ inputs: [x], attributes }, { input, at, fold, type }) {
      const { size, stride } = attributes;
      const padding = poolPadding(x, attributes);
      // Clamping repeats an edge value that is in the window anyway.
      const inside = (axis: number, tap: string): string =>
        `clamp((${at[axis]}) * ${stride} - ${padding[axis - 1][0]} + ${tap}, 0, ${x.sizes[axis] - 1})`;
      return fold(`${type}(${LOWEST})`, size[0] * size[1], (best, tap) =>
        larger(best, input([at[0], inside(1, `${tap} / ${size[1]}`), inside(2, `${tap} % ${size[1]}`), at[3]])),
      );
    },
  }),
]);

export const hasShader = ({ primitive }: Feature): boolean => SHADERS.has(primitive.name);

export const isCheap = ({ primitive }: Feature): boolean => SHADERS.get(primitive.name)?.cheap === true;

/** An expression for `lanes` of a feature's channels at one position. */
export function writeValue(writer: ShaderWriter, feature: Feature, at: Position, lanes: Lanes): string {
  const entry = SHADERS.get(feature.primitive.name);
  if (!entry) throw new Unsupported(`${feature.primitive.name} has no shader`);
  if (lanes === 4 && entry.keepsVectors?.(feature) === false)
    return `vec4(${[0, 1, 2, 3].map((lane) => writeValue(writer, feature, at.with(3, `${at[3]} + ${lane}`), 1))})`;
  return entry.value(feature, {
    at,
    type: vectorType(lanes),
    input: (position = at, index = 0) => writer.read(feature.inputs[index], position, lanes),
    define: (expression) => writer.define(expression),
    fold: (start, count, step) => writer.fold(start, count, step),
  });
}
