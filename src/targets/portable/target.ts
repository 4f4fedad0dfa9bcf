import * as tf from '@tensorflow/tfjs';
import { fixedFeatures } from '../../graph/passes/optimize.js';
import { rewrite } from '../../graph/passes/rewrite.js';
import { storeOf, variableFeature } from '../../graph/primitives/sources.js';
import type { Graph, Program, Session } from '../../graph/program.js';
import { CPU, type Executable, type Target } from '../target.js';
import { EagerSession, runGraph } from './run.js';

/** A graph as a program of one stage, whose weights are variables on the current backend until they are freed. */
export function withResidentWeights({ input, outputs }: Graph): { program: Program; free(): void } {
  const fixed = fixedFeatures(outputs);
  const variables = fixed.map((feature) => tf.tidy(() => tf.variable(runGraph([feature])[0], false)));
  const resident = new Map(fixed.map((feature, index) => [feature, variableFeature(storeOf(variables[index]))]));
  const program = { predict: { inputs: [input], outputs: rewrite(outputs, [], resident) } };
  return { program, free: disposer(variables) };
}

/** A function of its own, so that the result does not hold on to the host's copy of the weights. */
function disposer(variables: tf.Variable[]): () => void {
  return () => tf.dispose(variables);
}

export function executableOf(session: Session, free?: () => void): Executable {
  return {
    run: (input) => session.run('predict', [input]),
    dispose() {
      session.dispose();
      free?.();
    },
  };
}

/** Runs an optimised graph op by op, which suits any backend. */
export const portable: Target = {
  device: () => CPU,
  precisions: ['float32'],
  compile(graph) {
    const { program, free } = withResidentWeights(graph);
    return executableOf(new EagerSession(program), free);
  },
};
