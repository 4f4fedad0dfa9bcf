import * as tf from '@tensorflow/tfjs';
import { mapValues } from '../../support/collections.js';
import { Recorder, type Recording } from '../../targets/tensorflow/recorder.js';
import type { WeightValues } from '../../weights/model-weights.js';
import type { Slot } from '../optim/slot.js';
import { RATE_NAMES, type StepRates } from '../optim/update-rules.js';
import type { EagerLearner, Learner } from './learner.js';

/**
 * Learns in one TensorFlow graph, recorded from an eager step. Weights, optimiser state and activations stay in
 * the graph, so only images, heads and the heads' gradients pass through the host.
 */
export class GraphLearner implements Learner {
  readonly slots: Record<string, Slot>;
  private readonly recording: Recording;
  private heads: tf.Tensor[] = [];

  constructor(eager: EagerLearner, imageShape: number[]) {
    this.slots = eager.slots;
    this.recording = Recorder.record(
      mapValues(eager.slots, ({ variables }) => variables),
      (recorder) => {
        const images = tf.zeros(imageShape);
        const gradients = recorder.phase([images], () => eager.forward(images)).map((head) => tf.zeros(head.shape));
        const rates = Object.fromEntries(RATE_NAMES.map((name) => [name, tf.scalar(0)])) as StepRates<tf.Scalar>;
        recorder.phase(gradients, () => (eager.backward(gradients), []));
        recorder.phase(Object.values(rates), () => (eager.update(rates), []));
      },
    );
  }

  forward(images: tf.Tensor): tf.Tensor[] {
    tf.dispose(this.heads);
    this.heads = this.run(0, [images]).map(tf.keep);
    return this.heads;
  }

  backward(headGradients: readonly tf.Tensor[]): void {
    this.run(1, headGradients);
  }

  update(rates: StepRates<tf.Tensor>): void {
    this.run(
      2,
      RATE_NAMES.map((name) => rates[name]),
    );
  }

  read(name: string): Promise<WeightValues> {
    const { session, groups } = this.recording;
    const tensors = session.run(groups[name].read, []);
    return this.slots[name].unpack(tensors).finally(() => tf.dispose(tensors));
  }

  write(name: string, values: WeightValues): void {
    const { session, groups } = this.recording;
    tf.tidy(() => void session.run(groups[name].write, this.slots[name].pack(values)));
  }

  dispose(): void {
    tf.dispose(this.heads);
    this.recording.session.dispose();
  }

  private run(phase: number, inputs: readonly tf.Tensor[]): tf.Tensor[] {
    return this.recording.session.run(this.recording.entries[phase], inputs);
  }
}
