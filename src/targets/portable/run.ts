// Runs features op by op on the current backend.
import * as tf from '@tensorflow/tfjs';
import { AXIS_INDEX, type Feature, type Norm, type StoredWeight } from '../../graph/feature.js';
import { lerp } from '../../graph/tensors.js';
import { inDependencyOrder } from '../../support/graph.js';
import { convNormAct, type StatisticsListener } from './conv-norm-act.js';
import { maxAlong, maxPool, resize } from './sampling.js';

/** The share of a batch's statistics in the moving ones. */
export const NORM_MOMENTUM = 0.03;

function readNorm({ gamma, beta, mean, variance, epsilon }: Norm): Norm<tf.Tensor> {
  return { gamma: gamma.read(), beta: beta.read(), mean: mean.read(), variance: variance.read(), epsilon };
}

function moveTowards(weight: StoredWeight, target: tf.Tensor): void {
  weight.variable().write(lerp(weight.read(), target, NORM_MOMENTUM));
}

/** A frozen batch norm acts as it does in inference: it neither uses nor records the batch's statistics. */
function statisticsListener(norm: Norm | undefined, training: boolean): StatisticsListener | undefined {
  if (!training || !norm?.gamma.variable().trainable) return undefined;
  return (mean, variance) => {
    moveTowards(norm.mean, mean);
    moveTowards(norm.variance, variance);
  };
}

function runOne(feature: Feature, inputs: tf.Tensor[], training: boolean): tf.Tensor {
  const { operation } = feature;
  const shape = [...feature.shape] as number[];
  const [x, other] = inputs;
  switch (operation.kind) {
    case 'input':
      throw new Error('a feature comes from outside this layer');
    case 'vector':
      return tf.reshape(operation.weight.read(), shape);
    case 'conv': {
      const { kernel, depthwise, stride, padding, bias, norm, activation } = operation;
      const conv = { kernel: kernel.read(), depthwise, stride, padding };
      const steps = { conv, bias: bias?.read(), norm: norm && readNorm(norm), activation };
      return convNormAct(x, steps, statisticsListener(norm, training));
    }
    case 'batchNorm': {
      const { norm } = operation;
      return convNormAct(x, { norm: readNorm(norm), activation: 'linear' }, statisticsListener(norm, training));
    }
    case 'activate':
      return convNormAct(x, { activation: operation.activation });
    case 'add':
      return tf.add(x, other);
    case 'multiply':
      return tf.mul(x, other);
    case 'shares':
      return tf.div(x, tf.add(tf.sum(x, 3, true), operation.epsilon));
    case 'mean':
      return tf.mean(x, operation.axes.map((axis) => AXIS_INDEX[axis]).sort(), true);
    case 'max':
      // Innermost axis first, so that a tie goes to the first value in memory order.
      return operation.axes
        .map((axis) => AXIS_INDEX[axis])
        .sort()
        .reduceRight((y, axis) => maxAlong(y, axis), x);
    case 'maxPool':
      // Only a traced stock layer is 'valid', and those are never differentiated here.
      if (operation.pad === 'valid') return tf.maxPool(x as tf.Tensor4D, operation.size, operation.stride, 'valid');
      return maxPool(x, operation.size, operation.stride);
    case 'softmax':
      return tf.reshape(tf.softmax(tf.reshape(x, [-1, feature.channels])), shape);
    case 'concat':
      return tf.concat(inputs, AXIS_INDEX[operation.axis]);
    case 'slice':
      return tf.slice(
        x,
        shape.map((_, axis) => (axis === AXIS_INDEX[operation.axis] ? operation.start! : 0)),
        shape,
      );
    case 'resize':
      return resize(x, shape[1], shape[2]);
    case 'reshape':
      return tf.reshape(x, shape);
  }
}

/** Computes `outputs`, whose shapes must be fully known, from the tensors given for the input features. */
export function runFeatures(
  outputs: readonly Feature[],
  given: ReadonlyMap<Feature, tf.Tensor>,
  training: boolean,
): tf.Tensor[] {
  const order = inDependencyOrder(outputs).filter((feature) => !given.has(feature));
  const lastReader = new Map(order.flatMap((reader) => reader.inputs.map((input) => [input, reader] as const)));
  return tf.tidy(() => {
    const values = new Map(given);
    for (const feature of order) {
      const inputs = feature.inputs.map((input) => values.get(input)!);
      values.set(
        feature,
        tf.tidy(() => runOne(feature, inputs, training)),
      );
      for (const input of feature.inputs) {
        const finished = lastReader.get(input) === feature && !given.has(input) && !outputs.includes(input);
        if (finished) values.get(input)!.dispose();
      }
    }
    return outputs.map((output) => values.get(output)!);
  });
}
