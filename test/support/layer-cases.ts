import * as tf from '@tensorflow/tfjs';
import { expect, test } from 'vitest';
import { expectClose, readSafetensors, toTensor } from './tensors.js';

/** Tests a case of a layers' manifest in `folder`. `build` makes its model, and `rename` gives a weight's stored name. */
export function testLayerCase(folder, reference, build, rename = (path) => path) {
  const pathOf = (weight) => rename(weight.originalName.slice('it/'.length));

  test.each(['eval', 'train'])('matches PyTorch in %s mode', async (mode) => {
    const stored = readSafetensors(`${folder}/${reference.file}`);
    const under = (prefix) =>
      Object.keys(stored)
        .filter((key) => key.startsWith(prefix))
        .map((key) => key.slice(prefix.length));
    const model = build(reference);
    expect(model.weights.map(pathOf).sort()).toEqual(under('weights/').sort());
    expect(model.trainableWeights.map(pathOf).sort()).toEqual(under(`${mode}/grad_weights/`).sort());

    const inputs = reference.inputShapes.map((_, i) => tf.variable(toTensor(stored[`input/${i}`])));
    const run = () => {
      for (const weight of model.weights) weight.write(toTensor(stored[`weights/${pathOf(weight)}`]));
      return [model.apply(inputs, { training: mode === 'train' })].flat();
    };
    const expectResults = async (outputs) => {
      for (const [i, output] of outputs.entries())
        await expectClose(output, stored[`${mode}/output/${i}`], `output ${i}`);
      for (const weight of model.nonTrainableWeights) {
        const path = pathOf(weight);
        await expectClose(weight.read(), stored[`${mode === 'train' ? 'train/updated' : 'weights'}/${path}`], path);
      }
    };

    // Without a tape and with one, since they take different kernels.
    await expectResults(run());
    let outputs;
    const { grads } = tf.variableGrads(() => {
      outputs = run().map(tf.keep);
      return tf.addN(outputs.map((output, i) => tf.sum(tf.mul(output, toTensor(stored[`upstream/${i}`])))));
    }, [...inputs, ...model.trainableWeights.map((weight) => weight.read())]);
    await expectResults(outputs);

    for (const [i, input] of inputs.entries())
      await expectClose(grads[input.name], stored[`${mode}/grad_input/${i}`], `input ${i}`);
    for (const weight of model.trainableWeights) {
      await expectClose(grads[weight.name], stored[`${mode}/grad_weights/${pathOf(weight)}`], pathOf(weight));
    }
  });
}
