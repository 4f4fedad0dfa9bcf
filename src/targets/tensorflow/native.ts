import * as tf from '@tensorflow/tfjs';

export interface NativeAttribute {
  name: string;
  type: number;
  value: unknown;
}

/** The part of tfjs-node's backend that we use. The package is optional, so its types are not imported. */
export interface NativeBackend {
  isUsingGpuDevice: boolean;
  binding: Record<
    'TF_ATTR_TYPE' | 'TF_ATTR_INT' | 'TF_ATTR_FLOAT' | 'TF_ATTR_BOOL' | 'TF_ATTR_STRING' | 'TF_FLOAT',
    number
  >;
  executeSingleOutput(op: string, attributes: NativeAttribute[], inputs: tf.TensorInfo[]): tf.Tensor;
  executeMultipleOutputs(
    op: string,
    attributes: NativeAttribute[],
    inputs: tf.TensorInfo[],
    count: number,
  ): tf.Tensor[];
  readSync(dataId: object): ArrayBufferView;
  loadSavedModelMetaGraph(folder: string, tags: string): number;
  runSavedModel(id: number, inputs: readonly tf.Tensor[], feeds: { name: string }[], fetches: string[]): tf.Tensor[];
  deleteSavedModel(id: number): void;
}

export function nativeBackend(): NativeBackend {
  return tf.backend() as unknown as NativeBackend;
}

/** 'float32' is the data type; a number is a float, and a list holds integers. */
type AttributeValue = 'float32' | (string & {}) | boolean | number | number[];

/** Runs one of TensorFlow's own ops by name. */
export function runNative(
  op: string,
  inputs: tf.Tensor[],
  attributes: Record<string, AttributeValue> = {},
  outputCount = 1,
): tf.Tensor[] {
  const backend = nativeBackend();
  const { binding } = backend;
  const encoded = Object.entries({ T: 'float32', ...attributes }).map(([name, value]): NativeAttribute => {
    if (value === 'float32') return { name, type: binding.TF_ATTR_TYPE, value: binding.TF_FLOAT };
    if (typeof value === 'string') return { name, type: binding.TF_ATTR_STRING, value };
    if (typeof value === 'boolean') return { name, type: binding.TF_ATTR_BOOL, value };
    return { name, type: typeof value === 'number' ? binding.TF_ATTR_FLOAT : binding.TF_ATTR_INT, value };
  });
  return backend.executeMultipleOutputs(op, encoded, inputs, outputCount);
}
