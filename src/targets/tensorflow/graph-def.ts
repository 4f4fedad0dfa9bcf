// Field numbers are those of TensorFlow's node_def, attr_value, tensor, meta_graph and saved_model protos.
import type * as tf from '@tensorflow/tfjs';
import { Unsupported } from '../../graph/unsupported.js';
import { bytesOf } from '../../support/bytes.js';
import { getOrInsert } from '../../support/collections.js';
import { encode, Float, type Message } from '../protobuf.js';
import { type NativeAttribute, nativeBackend } from './native.js';

export const SERVING_TAG = 'serve';
/** The GraphDef version of TensorFlow 2.9, the oldest that we run on. */
const PRODUCER = 1087;
const MAX_SHARED_BYTES = 64;
const DATA_TYPES: Partial<Record<tf.DataType, number>> = { float32: 1, int32: 3, bool: 10 };

export type Spec = Pick<tf.TensorInfo, 'shape' | 'dtype'>;
type Attributes = Record<string, Message>;

const shapeProto = (shape: number[]): Message => ({ 2: shape.map((size) => ({ 1: size })) });
const typeAttribute = ({ dtype }: Spec): Message => ({ 6: DATA_TYPES[dtype] });
const specAttributes = (spec: Spec): Attributes => ({
  dtype: typeAttribute(spec),
  shape: { 7: shapeProto(spec.shape) },
});

function attributeValue({ name, type, value }: NativeAttribute): Message {
  const { binding } = nativeBackend();
  const field = {
    [binding.TF_ATTR_STRING]: 2,
    [binding.TF_ATTR_INT]: 3,
    [binding.TF_ATTR_FLOAT]: 4,
    [binding.TF_ATTR_BOOL]: 5,
    [binding.TF_ATTR_TYPE]: 6,
  }[type];
  if (!field) throw new Unsupported(`the TensorFlow attribute "${name}" has no lowering`);
  const items = [value].flat().map((item) => (type === binding.TF_ATTR_FLOAT ? new Float(item as number) : item));
  const fields = { [field]: items } as Message;
  return Array.isArray(value) ? { 1: fields } : fields;
}

/** Builds a TensorFlow graph. A method returns the name of the node that it adds. No node names a device. */
export class GraphDef {
  private readonly nodes: Message[] = [];
  private readonly constants = new Map<string, string>();

  op(op: string, inputs: string[], attributes: NativeAttribute[]): string {
    return this.add(
      op,
      inputs,
      Object.fromEntries(attributes.map((attribute) => [attribute.name, attributeValue(attribute)])),
    );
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
    const tensor = { 1: DATA_TYPES[spec.dtype], 2: shapeProto(spec.shape), 4: bytesOf(values) };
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
