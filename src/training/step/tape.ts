// `tf.variableGrads` runs both passes in one synchronous call. Our loss has to await the heads between them, and
// WebGPU has no synchronous read, so we hold the engine's tape ourselves.
import * as tf from '@tensorflow/tfjs';
import { correctStockKernels } from '../../targets/stock/index.js';

type TapeNode = NonNullable<ReturnType<typeof tf.engine>['state']['activeTape']>[number];

export class Tape {
  readonly outputs: tf.Tensor[];
  private readonly nodes: TapeNode[] = [];

  /** Runs `forward` and records it. The outputs belong to the tape. */
  constructor(forward: () => tf.Tensor[]) {
    correctStockKernels();
    const { state } = tf.engine();
    const outer = state.activeTape;
    state.activeTape = this.nodes;
    state.gradientDepth++;
    try {
      this.outputs = tf.tidy(forward).map(tf.keep);
    } catch (error) {
      this.release();
      throw error;
    } finally {
      state.gradientDepth--;
      state.activeTape = outer;
    }
  }

  /**
   * Turns the outputs' gradients into the variables', with undefined for one that has no effect on them. Each
   * feature map is freed as soon as it has been used, so this works once.
   */
  backward(outputGradients: readonly tf.Tensor[], variables: readonly tf.Tensor[]): (tf.Tensor | undefined)[] {
    const needed = new Set(variables.map(({ id }) => id));
    for (const { inputs, outputs } of this.nodes) {
      if (Object.values(inputs).some((input) => needed.has(input?.id))) outputs.forEach(({ id }) => needed.add(id));
    }

    return tf.tidy(() => {
      const gradients = new Map<number, tf.Tensor>();
      const accumulate = (id: number, gradient: tf.Tensor): void => {
        const earlier = gradients.get(id);
        gradients.set(id, earlier ? tf.add(earlier, gradient) : tf.clone(gradient));
        earlier?.dispose();
      };
      this.outputs.forEach(({ id }, index) => accumulate(id, outputGradients[index]));

      for (let node = this.nodes.at(-1); node; this.nodes.pop(), node = this.nodes.at(-1)) {
        const { inputs, outputs, gradient, kernelName, saved } = node;
        const upstream = outputs.map(({ id }) => gradients.get(id)) as tf.Tensor[];
        const wanted = Object.keys(inputs).filter((name) => needed.has(inputs[name]?.id));
        if (upstream.some(Boolean) && wanted.length > 0) {
          if (!gradient) throw new Error(`${kernelName} has no gradient.`);
          tf.tidy(() => {
            const byInput = gradient(upstream);
            for (const name of wanted) accumulate(inputs[name].id, byInput[name]());
            return wanted.map((name) => gradients.get(inputs[name].id));
          });
        }
        tf.dispose([upstream, saved]);
      }
      return variables.map(({ id }) => gradients.get(id));
    });
  }

  dispose(): void {
    this.release();
    tf.dispose(this.outputs);
  }

  private release(): void {
    for (const node of this.nodes.splice(0)) tf.dispose(node.saved);
  }
}
