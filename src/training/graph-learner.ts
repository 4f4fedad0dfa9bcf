import * as tf from '@tensorflow/tfjs';
import { Recorder, type Recording } from '../compile/tensorflow/recorder.js';
import type { EagerLearner, Learner } from './learner.js';
import { RATE_NAMES, type StepRates } from './optimizer.js';

/**
 * Learns in one TensorFlow graph, recorded from an eager step. Weights, optimiser state and activations stay in
 * the graph, so only images, heads and the heads' gradients pass through the host.
 */
export class GraphLearner implements Learner {
  private readonly recording: Recording;
  private heads: tf.Tensor[] = [];

  constructor(eager: EagerLearner, imageShape: number[]) {
    this.recording = Recorder.record(eager.variables, (recorder) => {
      const images = tf.zeros(imageShape);
      const gradients = recorder.phase([images], () => eager.forward(images)).map((head) => tf.zeros(head.shape));
      const rates = Object.fromEntries(RATE_NAMES.map((name) => [name, tf.scalar(0)])) as StepRates<tf.Scalar>;
      recorder.phase([...gradients, ...Object.values(rates)], () => (eager.backward(gradients, rates), []));
      recorder.phase([], () => eager.averagedWeights());
    });
  }

  forward(images: tf.Tensor): tf.Tensor[] {
    this.heads = this.run(0, [images]).map(tf.keep);
    return this.heads;
  }

  backward(headGradients: readonly tf.Tensor[], rates: StepRates<tf.Tensor>): void {
    tf.dispose(this.heads);
    this.run(1, [...headGradients, ...RATE_NAMES.map((name) => rates[name])]);
  }

  averagedWeights(): tf.Tensor[] {
    return this.run(2, []);
  }

  dispose(): void {
    tf.dispose(this.heads);
    this.recording.session.dispose();
  }

  private run(phase: number, inputs: tf.Tensor[]): tf.Tensor[] {
    return this.recording.session.run(this.recording.entries[phase], inputs);
  }
}
