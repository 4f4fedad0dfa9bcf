import { readdirSync, readFileSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { unzipSync, zipSync } from 'fflate';
import { createModel, evaluate, presets, train } from 'tfjs-detection-layers';
import { loadDataset, loadModel } from 'tfjs-detection-layers/node';
import { expect, test } from 'vitest';
import { readMetadata } from '../../src/models/metadata.js';
import { joinBytes } from '../../src/support/bytes.js';
import { transpose } from '../../src/support/strided.js';
import { unfoldNorms } from '../../src/training/loop/unfold.js';
import { readTorchFile } from '../../src/weights/pytorch/checkpoint.js';
import { officialNames } from '../../src/weights/pytorch/official-names.js';
import { modelFromTorch } from '../../src/weights/pytorch/to-model.js';
import { decodeSafetensors, encodeSafetensors } from '../../src/weights/safetensors.js';
import { describeBackends, FAST_BACKEND } from '../support/backends.js';
import { temporaryFolder } from '../support/folders.js';
import { describeWithShared, fixture, shared } from '../support/needs.js';
import { rectangleData, rectangleSample } from '../support/scenes.js';
import { largestDifference, readJson, readSafetensors, readWeights, toTensor } from '../support/tensors.js';

const zeros = (shape) => ({ shape, values: new Float32Array(tf.util.sizeFromShape(shape)) });
const withKeys = (...keys) =>
  joinBytes(encodeSafetensors({ tensors: new Map(keys.map((key) => [key, zeros([1])])), metadata: {} }));

test("tensors of every type and layout are read, and the pickle's own calls are not made", () => {
  const { tensors, classes } = readTorchFile(readFileSync(fixture('pytorch/tensors.pt')));
  const counting = { shape: [2, 3, 2, 2], values: Float32Array.from({ length: 24 }, (_, index) => index) };
  expect(Object.fromEntries(tensors)).toEqual({
    ...Object.fromEntries(
      ['plain', 'half', 'brain', 'double', 'long', 'channels_last', 'parameter'].map((name) => [name, counting]),
    ),
    view: { shape: [2, 3], values: Float32Array.of(13, 17, 21, 15, 19, 23) },
    scalar: { shape: [], values: Float32Array.of(7) },
  });
  expect(classes).toEqual(['épi', 'b']);
});

test.each([
  ['version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 75587165\n', /a Git LFS pointer/],
  ['<!DOCTYPE html><title>Sign in</title>', /a web page/],
  ['', /it is empty/],
  [readFileSync(fixture('pytorch/tensors.pt')).subarray(0, 2000), /it is truncated/],
  [readFileSync(fixture('pytorch/legacy.pt')), /before 1.6/],
  [zipSync({ 'photos/a.txt': new Uint8Array(1) }), /no PyTorch checkpoint/],
  [zipSync({ 'a/data.pkl': new Uint8Array(1e7) }), /unpacks to too much/],
  [zipSync({ 'a/data.pkl': Uint8Array.of(0x42, 0xfb, 0xff, 0xff, 0xff) }), /negative length/],
  [withKeys('model.2.m.0.cv1.conv.weight', 'model.24.m.0.weight'), /a bare state dict of a YOLOv5 model/],
  [withKeys('model.2.m.0.cv1.conv.weight', 'model.22.dfl.conv.weight'), /a bare state dict of a YOLOv8 model/],
  [withKeys('model.122.m.0.weight'), /not YOLOv7, YOLOv7-tiny or YOLOv7-x/],
])('file %# is refused as what it is', async (content, message) => {
  const path = join(temporaryFolder({ 'best.pt': content }), 'best.pt');
  await expect(loadModel(path)).rejects.toThrow(new RegExp(`best.pt: cannot be loaded .*${message.source}`));
});

test('a file past the size limit is refused unread', async () => {
  const path = join(temporaryFolder({ 'best.pt': '' }), 'best.pt');
  truncateSync(path, 1.6e9);
  await expect(loadModel(path)).rejects.toThrow(/1600000000 bytes, and the limit is/);
});

test.each([
  [{ base: 'x', width: 0.1 }, 121],
  [{ base: 'x', width: 0.17 }, 121],
  [{ base: 'tiny', width: 0.33, ghostNeckTransition: true, attention: 'se', attentionReduction: 8 }, 77],
  [{ ...presets.gcb, width: 0.07, ghostNeckElan: 'both' }, 105],
])('the state dict of %j gives that model back', async (variant, headNode) => {
  const model = createModel({ ...variant, classes: 3 });
  const anchors = Float32Array.from(readMetadata(model).spec.anchors.flat(2));
  const tensors = new Map([[`module.model.${headNode}.anchor_grid`, { shape: [3, 1, 3, 1, 1, 2], values: anchors }]]);
  for (const [{ weight }, name] of officialNames(model)) {
    const tensor = { shape: weight.shape, values: await weight.read().data() };
    const order = weight.name.includes('depthwise') ? [2, 3, 0, 1] : [3, 2, 0, 1];
    tensors.set(`module.${name}`, tensor.shape.length === 4 ? transpose(tensor, order) : tensor);
  }
  const loaded = modelFromTorch({ tensors });
  const [actual, expected] = await Promise.all([loaded, model].map(readWeights));
  expect(Object.keys(actual)).toEqual(Object.keys(expected));
  expect(Object.keys(actual).filter((name) => largestDifference(actual[name], expected[name]) !== 0)).toEqual([]);

  tensors.set('module.model.3.extra', zeros([1]));
  expect(() => modelFromTorch({ tensors })).toThrow('1 weights that YOLOv7 has not, such as model.3.extra');
  tensors.delete('module.model.1.bn.running_var');
  expect(() => modelFromTorch({ tensors })).toThrow('it lacks model.1.bn.running_var');
});

/** What fusing does to a state dict, written from the definitions. It leaves the implicit vectors in, as PyTorch does. */
function fused(tensors) {
  const result = new Map([...tensors].filter(([key]) => !/\.bn\.|\.rbr_/.test(key)));
  const get = (key) => tf.tensor(tensors.get(key).values, tensors.get(key).shape);
  const put = (prefix, [kernel, bias]) =>
    Object.entries({ weight: kernel, bias }).forEach(([name, tensor]) =>
      result.set(`${prefix}.${name}`, { shape: tensor.shape, values: tensor.dataSync() }),
    );
  const fold = (conv, bn) => {
    const scale = tf.div(get(`${bn}.weight`), tf.sqrt(tf.add(get(`${bn}.running_var`), 1e-3)));
    return [
      tf.mul(get(`${conv}.weight`), tf.reshape(scale, [-1, 1, 1, 1])),
      tf.sub(get(`${bn}.bias`), tf.mul(get(`${bn}.running_mean`), scale)),
    ];
  };
  for (const key of tensors.keys()) {
    const [, at, kind, level] = /^(.*)\.(bn|rbr_dense\.1|m\.(\d))\.bias$/.exec(key) ?? [];
    if (kind === 'bn') put(`${at}.conv`, fold(`${at}.conv`, `${at}.bn`));
    if (kind === 'rbr_dense.1') {
      const [dense, thin] = ['dense', '1x1'].map((branch) => fold(`${at}.rbr_${branch}.0`, `${at}.rbr_${branch}.1`));
      put(`${at}.rbr_reparam`, [
        tf.add(
          dense[0],
          tf.pad(thin[0], [
            [0, 0],
            [0, 0],
            [1, 1],
            [1, 1],
          ]),
        ),
        tf.add(dense[1], thin[1]),
      ]);
    }
    if (!level) continue;
    const [kernel, add, multiply] = [`m.${level}.weight`, `ia.${level}.implicit`, `im.${level}.implicit`].map((name) =>
      get(`${at}.${name}`),
    );
    const bias = tf.add(get(key), tf.sum(tf.mul(kernel, add), [1, 2, 3]));
    put(`${at}.m.${level}`, [
      tf.mul(kernel, tf.reshape(multiply, [-1, 1, 1, 1])),
      tf.mul(bias, tf.reshape(multiply, [-1])),
    ]);
  }
  return result;
}

describeWithShared('reference/models', 'official checkpoints', () => {
  const path = (file) => shared(`reference/models/${file}`);

  /** The file as other machines and versions write it. */
  function rewritten(file, ...changes) {
    const entries = Object.entries(unzipSync(readFileSync(path(file)))).filter(([name]) => /data/.test(name));
    const edit = (text) =>
      changes.reduce((changed, [from, to]) => (expect(changed).toContain(from), changed.replaceAll(from, to)), text);
    const edited = (bytes) => Buffer.from(edit(Buffer.from(bytes).toString('latin1')), 'latin1');
    return zipSync(
      Object.fromEntries(entries.map(([name, bytes]) => [name, name.endsWith('.pkl') ? edited(bytes) : bytes])),
      { level: 0 },
    );
  }

  async function expectOutputs(model, file) {
    const stored = readSafetensors(path(file));
    const heads = model.predict(toTensor(Object.values(readSafetensors(path('input.safetensors')))[0]));
    for (const [level, head] of heads.entries())
      expect(largestDifference(await head.data(), stored[`eval/head/${level}`].data)).toBeLessThan(1e-3);
  }

  describeBackends([FAST_BACKEND], () => {
    test.each(['yolov7-tiny.last.pt', 'yolov7-tiny.stripped.pt'])('%s gives the stored outputs', async (file) => {
      const model = await loadModel(path(file));
      expect(readMetadata(model)).toMatchObject({
        classes: ['immature', 'mature'],
        spec: { base: 'tiny', activation: 'leakyRelu' },
      });
      await expectOutputs(model, 'yolov7-tiny.outputs.safetensors');
    });

    test('one from CUDA and an older NumPy, without an average, gives those of its model', async () => {
      const bytes = rewritten(
        'yolov7-tiny.last.pt',
        ['X\x03\0\0\0cpu', 'X\x06\0\0\0cuda:0'],
        ['numpy._core', 'numpy.core'],
        ['X\x03\0\0\0ema', 'X\x03\0\0\0old'],
      );
      await expectOutputs(await loadModel(new Blob([bytes])), 'yolov7-tiny.last-model-entry.outputs.safetensors');
    });

    test("the activation is the file's own", async () => {
      const withActivation = (name) =>
        loadModel(rewritten('yolov7-tiny.stripped.pt', ['\nLeakyReLU\n', `\n${name}\n`]));
      expect((await withActivation('SiLU')).getLayer('p3_elan').getConfig().activation).toBe('silu');
      await expect(withActivation('Mish')).rejects.toThrow('it uses the activation Mish');
    });

    test("the size is the file's own, and a grid that training did not leave is not taken for it", async () => {
      const sizeOf = async (source) => readMetadata(await loadModel(source)).imageSize;
      expect(await sizeOf(path('yolov7-tiny.last.pt'))).toBe(128);
      for (const file of ['yolov7-tiny.stripped.pt', 'yolov7.weights.safetensors'])
        expect(await sizeOf(path(file))).toBe('unknown');
      const withArguments = ['X\x08\0\0\0wandb_id', 'X\x03\0\0\0opt}X\x05\0\0\0imgszM\xa0\x01sX\x02\0\0\0id'];
      expect(await sizeOf(rewritten('yolov7-tiny.stripped.pt', withArguments))).toBe(416);
    });

    test('a fused model gives the same outputs, and training starts from them', async () => {
      const { tensors } = decodeSafetensors(readFileSync(path('yolov7.weights.safetensors')));
      const model = modelFromTorch({ tensors: fused(tensors) });
      await expectOutputs(model, 'yolov7.outputs.safetensors');

      const image = rectangleSample(1).readPixels();
      unfoldNorms(model, [{ image }]);
      await expectOutputs(model, 'yolov7.outputs.safetensors');
      // With the batch's own statistics, a layer now gives what it gave with the folded ones.
      const pixels = tf.div(tf.tensor(image.data, [1, 64, 64, 3]), 255);
      const [inference, training] = [false, true].map((training) =>
        model.getLayer('stem0').apply(pixels, { training }),
      );
      expect(largestDifference(await training.data(), await inference.data())).toBeLessThan(1e-3);

      const trained = modelFromTorch({ tensors: fused(tensors) });
      await train(trained, rectangleData(2, 0), {
        epochs: 1,
        imageSize: 64,
        batchSize: 2,
        learningRate: 1e-12,
        compile: false,
        workers: 0,
      });
      expect((await readWeights(trained))['stem0/bn/gamma']).not.toContain(1);
    });

    test.each(readdirSync(path('keys')))('every key of %s has a place, and every weight a key', (file) => {
      const tensors = new Map(
        Object.entries(readJson(path(`keys/${file}`))).map(([key, shape]) => [key, zeros(shape)]),
      );
      for (const [key, { values }] of tensors) if (key.endsWith('anchor_grid')) values.fill(10);
      const classes = ['person', ...Array.from({ length: 78 }, (_, id) => `thing ${id}`), 'toothbrush'];
      const model = modelFromTorch({ tensors, classes });
      expect(readMetadata(model).imageSize).toBe(640);
      expect(readMetadata(model).spec).toMatchObject({ base: file.includes('tiny') ? 'tiny' : 'yolov7', width: 1 });
      expect(model.outputs[0].shape[3]).toBe(255);
      model.dispose();
    });
  });
});

describeWithShared('checkpoints', 'a checkpoint that the official code trained', () => {
  describeBackends([FAST_BACKEND], () => {
    test.each([
      [320, 0.005, { imageSize: 320 }],
      [192, 0.02, {}],
    ])('has its recorded mAP at %d px', async (imageSize, tolerance, options) => {
      const { val } = await loadDataset(shared('datasets/palm-ripeness/data.yaml'), { decodeAll: false });
      const metrics = await evaluate(await loadModel(shared('checkpoints/palm-yolov7-w025.pt')), val, options);
      const recorded = readJson(shared('checkpoints/palm-yolov7-w025.json'))[`at${imageSize}`];
      for (const score of ['map50', 'map50To95'])
        expect(Math.abs(metrics[score] - recorded[score]), score).toBeLessThan(tolerance);
    });
  });
});
