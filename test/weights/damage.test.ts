import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { compile, createDetector, exportOnnx, train, transferWeights } from 'tfjs-detection-layers';
import { loadModel } from 'tfjs-detection-layers/node';
import { expect, onTestFinished, test, vi } from 'vitest';
import { encodeWithHash } from '../../src/weights/integrity.js';
import { decodeSafetensors, tensorBytes } from '../../src/weights/safetensors.js';
import { copyOf, temporaryFolder } from '../support/folders.js';
import { fixture } from '../support/needs.js';
import { rectangleData } from '../support/scenes.js';
import { smallDetector } from '../support/small-detector.js';
import { expectNoLeak } from '../support/tensors.js';

function spoil(model, value = NaN) {
  const weight = model.getLayer('b').weights.find(({ originalName }) => originalName === 'b/bn/beta');
  tf.tidy(() => void weight.write(tf.concat([tf.slice(weight.read(), 1), [value]])));
  return model;
}

const uses = {
  compile: (model) => compile(model, { inputShape: [1, 32, 32, 3] }),
  exportOnnx: (model) => exportOnnx(model, { imageSize: 32 }),
  createDetector: (model) => createDetector(model, { imageSize: 32 }),
  transferWeights: (model) => transferWeights(model, smallDetector()),
  train: (model) => train(model, rectangleData(1, 0), { epochs: 1, imageSize: 32, batchSize: 1, workers: 0 }),
};

test.each(Object.keys(uses))('%s names a weight that has become NaN or infinite', async (name) => {
  const model = smallDetector();
  await uses[name](model);
  for (const value of [NaN, -Infinity])
    await expect(uses[name](spoil(model, value))).rejects.toThrow('the weight b/bn/beta is not finite');
});

test('a model that TensorFlow.js saved with a NaN is refused, and leaves nothing behind', async () => {
  const folder = temporaryFolder();
  await spoil(smallDetector()).save({
    save({ modelTopology, weightSpecs: weights, weightData }) {
      const json = { modelTopology, weightsManifest: [{ paths: ['weights.bin'], weights }] };
      writeFileSync(join(folder, 'model.json'), JSON.stringify(json));
      writeFileSync(join(folder, 'weights.bin'), new Uint8Array(weightData));
    },
  });
  await expectNoLeak(() => expect(loadModel(folder)).rejects.toThrow(/model.json: .*b\/bn\/beta are not finite/));
});

test('any changed byte of a weights file is found, in a folder and among picked files', async () => {
  const folder = copyOf('saved-model-v1/plain-float32');
  const name = readdirSync(folder).find((file) => file.endsWith('.bin'));
  const whole = readFileSync(join(folder, name));
  const picked = () => ['model.json', name].map((file) => new File([readFileSync(join(folder, file))], file));
  expect((await loadModel(picked())).countParams()).toBe(whole.length / 4);
  await fc.assert(
    fc.asyncProperty(fc.nat(whole.length - 1), async (at) => {
      writeFileSync(join(folder, name), whole.with(at, whole[at] ^ 1));
      for (const source of [folder, picked()])
        await expect(loadModel(source)).rejects.toThrow(`the hash of ${name} differs`);
    }),
    { numRuns: 10 },
  );
});

test('the hash is also checked without crypto.subtle, as on a plain http page', async () => {
  vi.stubGlobal('crypto', {});
  onTestFinished(() => vi.unstubAllGlobals());
  const bytes = Uint8Array.from(readFileSync(fixture('saved-model-v2/model.safetensors')));
  (await loadModel(bytes)).dispose();
  tensorBytes(bytes)[0] ^= 1;
  await expect(loadModel(bytes)).rejects.toThrow('the hash of its weights differs');
});

test("a .pt file whose numbers have changed fails its zip's checksum", async () => {
  const bytes = readFileSync(fixture('pytorch/tensors.pt'));
  bytes[bytes.indexOf(new Uint8Array(Float32Array.of(1, 2, 3).buffer))] ^= 1;
  await expect(loadModel([new File([bytes], 'best.pt')])).rejects.toThrow(/^best.pt: .*the checksum of data\/\d/);
});

const withoutHash = () => Uint8Array.from(readFileSync(fixture('saved-model-v1/plain-float32/model.safetensors')));

test('a changed safetensors file is refused by name', async () => {
  const stored = Uint8Array.from(readFileSync(fixture('saved-model-v2/model.safetensors')));
  for (const bytes of [stored, await encodeWithHash(decodeSafetensors(withoutHash()))]) {
    (await loadModel(bytes)).dispose();
    tensorBytes(bytes)[0] ^= 1;
    await expect(loadModel([new File([bytes], 'mine.safetensors')])).rejects.toThrow(/^mine.safetensors: .*the hash/);
  }
});

test('a file without a hash is refused if its weights are blank, or one is NaN', async () => {
  const bytes = withoutHash();
  tensorBytes(bytes).fill(0);
  await expect(loadModel(bytes)).rejects.toThrow('overwritten with zeros');
  tensorBytes(bytes).fill(255, 0, 4);
  await expect(loadModel(bytes)).rejects.toThrow('a/expand/conv/kernel are not finite');
});
