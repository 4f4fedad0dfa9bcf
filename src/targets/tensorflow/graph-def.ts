// Field numbers are those of TensorFlow's node_def, attr_value, tensor, meta_graph and saved_model protos.
import type { Dim } from '../../graph/feature.js';
import { bytesOf } from '../../support/bytes.js';
import { getOrInsert, mapValues } from '../../support/collections.js';
import { encode, Float, type Message } from '../protobuf.js';
import type { NativeAttributes } from './native.js';

export const SERVING_TAG = 'serve';
/** The GraphDef version of TensorFlow 2.9, the oldest that we run on. */
const PRODUCER = 1087;
const MAX_SHARED_BYTES = 64;
const DATA_TYPES = { float32: 1, int32: 3 };

/** A shape with a null in it is left open. The type is float32 by default. */
export interface Spec {
  shape: readonly Dim[];
  dtype?: keyof typeof DATA_TYPES;
}
type Attributes = Record<string, Message>;

const shapeProto = (shape: readonly Dim[]): Message =>
  shape.includes(null) ? { 3: true } : { 2: shape.map((size) => ({ 1: size! })) };
const typeAttribute = ({ dtype = 'float32' }: Spec): Message => ({ 6: DATA_TYPES[dtype] });
const specAttributes = (spec: Spec): Attributes => ({
  dtype: typeAttribute(spec),
  shape: { 7: shapeProto(spec.shape) },
});

function attributeValue(value: NativeAttributes[string]): Message {
  if (value === 'float32' || value === 'int32') return { 6: DATA_TYPES[value as 'float32'] };
  if (typeof value === 'string') return { 2: value };
  if (typeof value === 'bigint') return { 3: Number(value) };
  if (typeof value === 'number') return { 4: new Float(value) };
  return typeof value === 'boolean' ? { 5: value } : { 1: { 3: value } };
}

/** Builds a TensorFlow graph. A method returns the name of the node that it adds. No node names a device. */
export class GraphDef {
  private readonly nodes: Message[] = [];
  private readonly constants = new Map<string, string>();

  op(op: string, inputs: string[], attributes: NativeAttributes): string {
    return this.add(op, inputs, mapValues(attributes, attributeValue));
  }

  /**
   * The node to feed, and a copy of it for the graph to use. A fed tensor can be a JavaScript array, which the addon
   * may free only on the main thread. A variable that kept it would free it on one of TensorFlow's, and corrupt the heap.
   */
  input(spec: Spec): { feed: string; value: string } {
    const feed = this.add('Placeholder', [], specAttributes(spec));
    return { feed, value: `${this.add('DeepCopy', [feed], { T: typeAttribute(spec) })}:0` };
  }

  /** Small constants are shared, since TensorFlow's optimiser takes its time over every node. */
  constant(spec: Spec, values: ArrayBufferView): string {
    if (values.byteLength > MAX_SHARED_BYTES) return this.addConstant(spec, values, []);
    const key = `${spec.dtype} ${spec.shape} ${bytesOf(values)}`;
    return getOrInsert(this.constants, key, () => this.addConstant(spec, values, []));
  }

  variable(spec: Spec): string {
    return this.add('VarHandleOp', [], { ...specAttributes(spec), shared_name: { 2: `v${this.nodes.length}` } });
  }

  read(variable: string, spec: Spec): string {
    return this.add('ReadVariableOp', [variable], { dtype: typeAttribute(spec) });
  }

  assign(variable: string, value: string, spec: Spec, after?: string): string {
    return this.add('AssignVariableOp', [variable, value, ...(after ? [`^${after}`] : [])], {
      dtype: typeAttribute(spec),
    });
  }

  /** A value to fetch so that `effects` run. */
  barrier(effects: string[]): string {
    return this.addConstant({ shape: [], dtype: 'float32' }, new Float32Array(1), effects);
  }

  /** A SavedModel with no checkpoint and no signatures: its nodes are fed and fetched by name. */
  savedModel(): Uint8Array {
    return encode({ 1: 1, 2: { 1: { 4: SERVING_TAG }, 2: { 1: this.nodes, 4: { 1: PRODUCER } } } });
  }

  private addConstant(spec: Spec, values: ArrayBufferView, after: string[]): string {
    const tensor = { 1: DATA_TYPES[spec.dtype ?? 'float32'], 2: shapeProto(spec.shape), 4: bytesOf(values) };
    return this.add(
      'Const',
      after.map((name) => `^${name}`),
      { dtype: typeAttribute(spec), value: { 8: tensor } },
    );
  }

  private add(op: string, inputs: string[], attributes: Attributes): string {
    const name = `n${this.nodes.length}`;
    this.nodes.push({
      1: name,
      2: op,
      3: inputs,
      5: Object.entries(attributes).map(([key, value]) => ({ 1: key, 2: value })),
    });
    return name;
  }
}
