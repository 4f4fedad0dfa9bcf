import * as tf from '@tensorflow/tfjs';
import type { ConvGeometry, Norm } from '../../graph/feature.js';
import type { Activation } from '../../graph/primitives/activations.js';

/** Convolution, bias, batch norm and activation, in that order. Any but the last may be absent. */
export interface ConvNormAct {
  conv?: ConvGeometry & { kernel: tf.Tensor };
  bias?: tf.Tensor;
  norm?: Norm<tf.Tensor>;
  activation: Activation;
}

export type FusedConv = ConvNormAct & Required<Pick<ConvNormAct, 'conv'>>;

export interface BatchNormResult {
  output: tf.Tensor;
  mean: tf.Tensor;
  /** Biased: the sum of squares over n. */
  variance: tf.Tensor;
  /** Whatever else the backend's gradient needs. */
  reserves: tf.Tensor[];
}

export interface NormGradients {
  input: tf.Tensor;
  gamma: tf.Tensor;
  beta: tf.Tensor;
}

/** The steps of the primitives that a backend can replace. None of them is itself differentiated. */
export interface Kernels {
  convolve(x: tf.Tensor, kernel: tf.Tensor, geometry: ConvGeometry): tf.Tensor;
  convInputGradient(dy: tf.Tensor, x: tf.Tensor, kernel: tf.Tensor, geometry: ConvGeometry): tf.Tensor;
  convKernelGradient(dy: tf.Tensor, x: tf.Tensor, kernel: tf.Tensor, geometry: ConvGeometry): tf.Tensor;
  addBias(x: tf.Tensor, bias: tf.Tensor): tf.Tensor;
  /** Normalises with the statistics in `norm`. */
  normalize(x: tf.Tensor, norm: Norm<tf.Tensor>): tf.Tensor;
  /** Normalises with the statistics of `x` itself. */
  normalizeBatch(x: tf.Tensor, norm: Norm<tf.Tensor>): BatchNormResult;
  /** `norm` holds the statistics that `normalizeBatch` returned. */
  normalizeBatchGradient(dy: tf.Tensor, x: tf.Tensor, norm: Norm<tf.Tensor>, reserves: tf.Tensor[]): NormGradients;
  activate(x: tf.Tensor, activation: Exclude<Activation, 'linear'>): tf.Tensor;
  activationGradient(dy: tf.Tensor, x: tf.Tensor, activation: Exclude<Activation, 'linear'>): tf.Tensor;
  maxPoolGradient(dy: tf.Tensor, x: tf.Tensor, y: tf.Tensor, size: number, stride: number): tf.Tensor;
  /** All the steps as one kernel, for when no gradient is wanted. */
  inferConv?(x: tf.Tensor, steps: FusedConv): tf.Tensor;
}

/** Runs a TensorFlow.js kernel that has no public function. */
export function runKernel(name: string, inputs: tf.NamedTensorMap, attrs: object = {}): tf.Tensor {
  return tf.engine().runKernel(name, inputs, attrs as tf.NamedAttrMap);
}
