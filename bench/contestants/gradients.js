import * as tf from '@tensorflow/tfjs';
import { measure } from '../measure.js';
import { buildModel, inputShape, randomPixels, readAndDispose, startBackend } from '../setup.js';

const { device, notes } = await startBackend();
const model = buildModel();
const images = tf.tensor(randomPixels(), inputShape);
const variables = model.trainableWeights.map((weight) => weight.read());
const loss = () => tf.addN(model.apply(images, { training: true }).map((head) => tf.mean(tf.square(head))));

async function step() {
  const { value, grads } = tf.variableGrads(loss, variables);
  // The first layer's gradient is the last to be computed.
  await readAndDispose([value, grads[variables[0].name]]);
  tf.dispose(grads);
}

await measure(device, () => step, notes);
