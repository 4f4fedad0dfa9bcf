import * as tf from '@tensorflow/tfjs';
import type { Graph } from '../../compile/trace.js';
import { mapWeights, rewrite } from '../../graph/passes/rewrite.js';
import type { Executable } from '../executable.js';
import { runFeatures } from './run.js';

/** Runs an optimised graph op by op, which suits any backend. Its weights are `variables` on that backend. */
export function lowerToOps({ input, outputs }: Graph): Executable & { variables: tf.Variable[] } {
  const variables: tf.Variable[] = [];
  const resident = rewrite(
    outputs,
    mapWeights((weight) => {
      const variable = tf.tidy(() => tf.variable(weight.read(), false));
      variables.push(variable);
      return { shape: weight.shape, read: () => variable };
    }),
  );
  return {
    variables,
    run: (x) => tf.tidy(() => runFeatures(resident, new Map([[input, x]]), false).map((output) => tf.clone(output))),
    dispose: () => tf.dispose(variables),
  };
}
