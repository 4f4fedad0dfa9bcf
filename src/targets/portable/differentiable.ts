// Gives `tf.grads` and `fit` a graph's gradient, from the same rules that a compiled training step uses.
import * as tf from '@tensorflow/tfjs';
import { gradients } from '../../graph/autodiff.js';
import { nodesOf } from '../../graph/feature.js';
import { zerosLike } from '../../graph/primitives/arithmetic.js';
import { inputFeature, weightOf } from '../../graph/primitives/sources.js';
import type { Stage } from '../../graph/program.js';
import { isTapeOn } from '../../graph/tfjs-core.js';
import { getOrInsert } from '../../support/collections.js';
import { currentEagerTarget } from '../eager.js';
import { prepare } from './run.js';

export type TensorFunction = (inputs: tf.Tensor[]) => tf.Tensor;

function withoutGradient(forward: Stage): TensorFunction {
  const { run } = prepare({ forward }).forward;
  return (inputs) => run(inputs)[0][0];
}

function withGradient(stage: Stage): TensorFunction {
  const all = [...stage.inputs, ...nodesOf(stage.outputs).filter(weightOf)];
  const dy = inputFeature(stage.outputs[0].shape);
  const found = gradients(stage.outputs, [dy], all);
  // Moving statistics have no gradient, and need no zeros.
  const sources = all.filter((source, index) => found[index] || weightOf(source)?.trainable !== false);
  const outputs = sources.map((source) => found[all.indexOf(source)] ?? zerosLike(source));
  const weights = sources.flatMap((source) => weightOf(source) ?? []);
  const { forward, backward } = prepare({ forward: stage, backward: { inputs: [dy], outputs } });
  const order = backward.restores.map((feature) => forward.saves.indexOf(feature));

  return (inputs) =>
    tf.customGrad((...args) => {
      const [[value], saved] = forward.run(inputs);
      (args.at(-1) as tf.GradSaveFunc)(order.map((index) => saved[index]));
      return { value, gradFunc: (gradient, restored) => backward.run([gradient], restored)[0] };
    })(...inputs, ...weights.map((weight) => weight.read()));
}

/** A stage of one output as one differentiable op, on whichever backend is current when it is called. */
export function differentiable(stage: Stage): TensorFunction {
  const [plain, recorded] = [new Map<object, TensorFunction>(), new Map<object, TensorFunction>()];
  return (inputs) => {
    const [known, make] = isTapeOn() ? [recorded, withGradient] : [plain, withoutGradient];
    return getOrInsert(known, currentEagerTarget(), () => make(stage))(inputs);
  };
}
