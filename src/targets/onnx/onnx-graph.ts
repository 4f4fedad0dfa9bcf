// Field numbers are those of onnx.proto.
import { bytesOf } from '../../support/bytes.js';
import { encode, Float, type Message } from '../protobuf.js';

const IR_VERSION = 7;
const OPSET = 13;
const [FLOAT, INT64] = [1, 7];

type Attribute = number | Float | string | readonly number[];

/** A named input or output. A size given as text is left open. */
export interface Port {
  name: string;
  shape: readonly (number | string)[];
}

function attribute(name: string, value: Attribute): Message {
  if (value instanceof Float) return { 1: name, 2: value, 20: 1 };
  if (typeof value === 'number') return { 1: name, 3: value, 20: 2 };
  return typeof value === 'string' ? { 1: name, 4: value, 20: 3 } : { 1: name, 8: value, 20: 7 };
}

function port({ name, shape }: Port): Message {
  const dimensions = shape.map((size) => (typeof size === 'string' ? { 2: size } : { 1: size }));
  return { 1: name, 2: { 1: { 1: FLOAT, 2: { 1: dimensions } } } };
}

/** Builds an ONNX model. Each method returns the name of the value that it adds. */
export class OnnxGraph {
  private readonly nodes: Message[] = [];
  private readonly initializers: Message[] = [];

  node(
    type: string,
    inputs: string[],
    attributes: Record<string, Attribute> = {},
    name = `${type}_${this.nodes.length}`,
  ): string {
    this.nodes.push({
      1: inputs,
      2: name,
      3: name,
      4: type,
      5: Object.entries(attributes).map((entry) => attribute(...entry)),
    });
    return name;
  }

  floats(shape: readonly number[], values: ArrayLike<number>): string {
    return this.initializer(shape, FLOAT, values instanceof Float32Array ? values : Float32Array.from(values));
  }

  integers(values: readonly number[]): string {
    return this.initializer([values.length], INT64, BigInt64Array.from(values, BigInt));
  }

  transpose(x: string, perm: number[]): string {
    return this.node('Transpose', [x], { perm });
  }

  /** `shape` leaves out the batch, which is kept. */
  reshape(x: string, shape: readonly number[]): string {
    return this.node('Reshape', [x, this.integers([0, ...shape])]);
  }

  slice(x: string, axis: number, start: number, end: number): string {
    return this.node('Slice', [x, ...[start, end, axis].map((value) => this.integers([value]))]);
  }

  model(input: Port, output: Port, metadata: Record<string, string>): Uint8Array {
    return encode({
      1: IR_VERSION,
      2: 'tfjs-detection-layers',
      7: { 1: this.nodes, 2: 'detector', 5: this.initializers, 11: port(input), 12: port(output) },
      8: { 2: OPSET },
      14: Object.entries(metadata).map(([key, value]) => ({ 1: key, 2: value })),
    });
  }

  private initializer(shape: readonly number[], type: number, values: ArrayBufferView): string {
    const name = `constant_${this.initializers.length}`;
    this.initializers.push({ 1: shape, 2: type, 8: name, 9: bytesOf(values) });
    return name;
  }
}
