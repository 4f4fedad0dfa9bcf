import * as tf from '@tensorflow/tfjs';
import { describe, expect, test } from 'vitest';
import { nonMaxSuppression } from '../../src/boxes/nms.js';
import { heads, levelOf } from '../../src/heads/index.js';
import { addLayer } from '../../src/layers/wiring.js';
import { hostDecoder } from '../../src/targets/host/decode.js';
import { currentTarget } from '../../src/targets/index.js';
import { describeBackends } from '../support/backends.js';
import { testLayerCase } from '../support/layer-cases.js';
import { describeWithShared, shared } from '../support/needs.js';
import { largestDifference, readJson, readSafetensors, toTensor } from '../support/tensors.js';

function build({ layer, config, inputShapes }) {
  const inputs = inputShapes.map((shape) => tf.input({ shape: [null, null, shape[3]] }));
  const levels = config.strides.map((stride, at) => ({ name: `it/${at}`, seed: 1, stride, input: () => inputs[at] }));
  const head = layer === 'AnchorHead' ? heads.plainAnchor : heads.decoupled;
  const outputs = head.wire({ levels, classCount: config.numClasses, spec: config, add: addLayer });
  return tf.model({ inputs, outputs });
}

const officialPath = (path) =>
  path.replace(
    /^(\d)(_one_to_one)?\/(\w+)/,
    (_, level, copy, part) => `${copy ? 'one2one_' : ''}${{ conv: 'm', box: 'cv2', class: 'cv3' }[part]}/${level}`,
  );

/** A stored row in the form that decoders give: the centred box, and each class's whole score. */
function asDecoded(row, { layer, config }) {
  if (layer === 'AnchorHead') return [...row.slice(0, 4), ...row.slice(5).map((score) => score * row[4])];
  const [x1, y1, x2, y2, ...scores] = row;
  return config.oneToOne ? [(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, ...scores] : row;
}

describeWithShared('reference/families/layers', "the families' heads", () => {
  const folder = shared('reference/families/layers');
  const cases = readJson(`${folder}/manifest.json`).cases.filter(({ layer }) => layer.endsWith('Head'));
  describeBackends(['tensorflow', 'wasm', 'webgpu'], () => {
    describe.each(cases)('$name', (reference) => {
      testLayerCase(folder, reference, build, officialPath);

      test('decodes as PyTorch does', async () => {
        const stored = readSafetensors(`${folder}/${reference.file}`);
        const rowsOf = ({ shape, data }) => tf.util.toNestedArray(shape, data);
        const detecting = build(reference)
          .outputs.map(({ sourceLayer }, index) => ({ level: levelOf(sourceLayer), index }))
          .filter(({ level }) => !level.auxiliary);
        const decode = await (currentTarget().decoder ?? hostDecoder)(detecting.map(({ level }) => level));
        const outputs = detecting.map(({ index }) => toTensor(stored[`eval/output/${index}`]));
        const { numClasses, maxDetections } = reference.config;
        for (const [image, rows] of (await decode(outputs, 0)).entries()) {
          const expected = rowsOf(stored['eval/decoded'])[image].flatMap((row) => asDecoded(row, reference));
          expect(largestDifference(rows, expected)).toBeLessThan(2e-4);
          if (!maxDetections) continue;
          const settings = { scoreThreshold: 0, iouThreshold: 1, multiLabel: true, maxDetections };
          const best = nonMaxSuppression(rows, numClasses, settings).flatMap(({ box, score, classId }) => [
            ...box,
            score,
            classId,
          ]);
          expect(largestDifference(best, rowsOf(stored['eval/selected'])[image].flat())).toBeLessThan(2e-4);
        }
      });
    });
  });
});
