import { create, toBinary } from '@bufbuild/protobuf';
import { bytesOf } from '../../support/bytes.js';
import {
  type AttributeProto,
  AttributeProto_AttributeType as AttributeType,
  AttributeProtoSchema,
  ModelProtoSchema,
  type NodeProto,
  NodeProtoSchema,
  type TensorProto,
  TensorProto_DataType as DataType,
  TensorProtoSchema,
  type ValueInfoProto,
  ValueInfoProtoSchema,
} from './schema.generated.js';

const IR_VERSION = 7n;
const OPSET = 13n;

/** A bare number is an integer. */
type Attribute = number | { float: number } | string | readonly number[];

/** A named input or output. A size given as text is left open. */
export interface Port {
  name: string;
  shape: readonly (number | string)[];
}

function attribute(name: string, value: Attribute): AttributeProto {
  if (typeof value === 'number')
    return create(AttributeProtoSchema, { name, type: AttributeType.INT, i: BigInt(value) });
  if (typeof value === 'string')
    return create(AttributeProtoSchema, { name, type: AttributeType.STRING, s: new TextEncoder().encode(value) });
  if ('float' in value) return create(AttributeProtoSchema, { name, type: AttributeType.FLOAT, f: value.float });
  return create(AttributeProtoSchema, { name, type: AttributeType.INTS, ints: value.map(BigInt) });
}

function port({ name, shape }: Port): ValueInfoProto {
  const dim = shape.map((size) => ({
    value:
      typeof size === 'string'
        ? ({ case: 'dimParam', value: size } as const)
        : ({ case: 'dimValue', value: BigInt(size) } as const),
  }));
  const tensor = { elemType: DataType.FLOAT, shape: { dim } };
  return create(ValueInfoProtoSchema, { name, type: { value: { case: 'tensorType', value: tensor } } });
}

/** Builds an ONNX model. Each method returns the name of the value that it adds. */
export class OnnxGraph {
  nodes: NodeProto[] = [];
  initializers: TensorProto[] = [];

  node(
    type: string,
    inputs: string[],
    attributes: Record<string, Attribute> = {},
    name = `${type}_${this.nodes.length}`,
  ): string {
    this.nodes.push(
      create(NodeProtoSchema, {
        name,
        opType: type,
        input: inputs,
        output: [name],
        attribute: Object.entries(attributes).map((entry) => attribute(...entry)),
      }),
    );
    return name;
  }

  floats(shape: readonly number[], values: ArrayLike<number>): string {
    return this.initializer(shape, DataType.FLOAT, values instanceof Float32Array ? values : Float32Array.from(values));
  }

  integers(values: readonly number[], shape = [values.length]): string {
    return this.initializer(shape, DataType.INT64, BigInt64Array.from(values, BigInt));
  }

  toFloat(x: string): string {
    return this.node('Cast', [x], { to: DataType.FLOAT });
  }

  /** The `count` largest along the last axis, best first. */
  topK(x: string, count: string): [values: string, indices: string] {
    const values = this.node('TopK', [x, count]);
    const indices = `${values}_indices`;
    this.nodes.at(-1)!.output.push(indices);
    return [values, indices];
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
    const model = create(ModelProtoSchema, {
      irVersion: IR_VERSION,
      producerName: 'tfjs-detection-layers',
      opsetImport: [{ version: OPSET }],
      graph: {
        name: 'detector',
        node: this.nodes,
        initializer: this.initializers,
        input: [port(input)],
        output: [port(output)],
      },
      metadataProps: Object.entries(metadata).map(([key, value]) => ({ key, value })),
    });
    return toBinary(ModelProtoSchema, model);
  }

  private initializer(shape: readonly number[], dataType: DataType, values: ArrayBufferView): string {
    const name = `constant_${this.initializers.length}`;
    this.initializers.push(
      create(TensorProtoSchema, { name, dataType, dims: shape.map(BigInt), rawData: bytesOf(values) }),
    );
    return name;
  }
}
