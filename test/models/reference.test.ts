import * as tf from '@tensorflow/tfjs';
import { profile } from 'tfjs-detection-layers';
import { loadModel } from 'tfjs-detection-layers/node';
import { expect, test } from 'vitest';
import { describeDetector } from '../../src/models/detector-info.js';
import { readMetadata } from '../../src/models/metadata.js';
import { readPredictions } from '../../src/targets/host/decode.js';
import { officialRows } from '../support/anchor-outputs.js';
import { ALL_BACKENDS, describeBackends } from '../support/backends.js';
import { describeWithShared, shared } from '../support/needs.js';
import { presetNamed } from '../support/reference-models.js';
import { largestDifference, readJson, readSafetensors, toTensor } from '../support/tensors.js';

describeWithShared('reference/models', 'whole models', () => {
  const read = (file) => readSafetensors(shared(`reference/models/${file}`));

  describeBackends(ALL_BACKENDS, () => {
    test.each(readJson(shared('reference/models/manifest.json')).cases)('$name matches PyTorch', async (reference) => {
      const model = await loadModel(shared(`reference/models/${reference.weights}`));
      expect(readMetadata(model).spec).toMatchObject(presetNamed(reference.name));
      const { levels } = describeDetector(model);
      expect(profile(model).params).toBe(reference.trainableParams);
      expect(levels.map((level) => level.priors)).toEqual(reference.anchors);
      const input = toTensor(Object.values(read('input.safetensors'))[0]);
      const stored = read(reference.outputs);

      for (const mode of ['eval', 'train']) {
        const outputs = tf.tidy(() => model.apply(input, { training: mode === 'train' }));
        const heads = await readPredictions(outputs, levels);
        heads.forEach(({ logits }, level) => {
          expect(largestDifference(logits, stored[`${mode}/head/${level}`].data), `${mode} ${level}`).toBeLessThan(
            1e-3,
          );
        });
        if (mode === 'train') continue;
        const decoded = [0, 1].flatMap((image) => officialRows(heads, image));
        const scores = (values) => values.filter((_, i) => i % 7 >= 4);
        expect(largestDifference(decoded, stored['eval/decoded'].data)).toBeLessThan(0.1);
        expect(largestDifference(scores(decoded), scores(stored['eval/decoded'].data))).toBeLessThan(1e-3);
      }
      model.dispose();
    });
  });
});
