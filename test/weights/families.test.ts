import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { createModel, FileError, toSafetensors } from 'tfjs-detection-layers';
import { loadModel } from 'tfjs-detection-layers/node';
import { expect, test } from 'vitest';
import { describeDetector } from '../../src/models/detector-info.js';
import { readMetadata } from '../../src/models/metadata.js';
import { backboneLayers } from '../../src/models/parts.js';
import { readPredictions } from '../../src/targets/host/decode.js';
import { foldedNorms } from '../../src/weights/folded-norms.js';
import { readTorchFile } from '../../src/weights/pytorch/checkpoint.js';
import { describeBackends, FAST_BACKEND } from '../support/backends.js';
import { temporaryFolder } from '../support/folders.js';
import { describeWithShared, shared } from '../support/needs.js';
import {
  expectNoLeak,
  largestDifference,
  randomTensor,
  readJson,
  readSafetensors,
  toTensor,
} from '../support/tensors.js';
import { childrenOf, editedFile, identityConv, insertNode, torchModule } from '../support/torch-files.js';

const path = (file) => shared(`reference/families/models/${file}`);

const corners = ([x, y, width, height]) => [x - width / 2, y - height / 2, x + width / 2, y + height / 2];

async function expectOutputs(model, name) {
  const stored = readSafetensors(path(`${name}.outputs.safetensors`));
  const { levels } = describeDetector(model);
  const input = toTensor(Object.values(readSafetensors(path('input.safetensors')))[0]);
  const outputs = await readPredictions(model.predict(input), levels);
  for (const [key, auxiliary] of Object.entries({ 'eval/decoded': false, 'eval/decoded_one_to_many': true })) {
    if (!stored[key]) continue;
    const rows = outputs
      .filter((_, index) => Boolean(levels[index].auxiliary) === auxiliary)
      .flatMap((output) =>
        output.positions(0).map((position) => {
          const end = output.offsetOf(position) + output.fields;
          const logits = output.logits.subarray(end - levels[0].scoreChannels, end);
          const box = [...output.box(position)];
          return [...(output.level.oneToOne ? corners(box) : box), ...logits.map((z) => 1 / (1 + Math.exp(-z)))];
        }),
      );
    const errorIn = (isField) => {
      const pick = (values) => values.filter((_, index) => isField(index % rows[0].length));
      return largestDifference(pick(rows.flat()), pick(stored[key].data));
    };
    expect(errorIn((field) => field < 4)).toBeLessThan(0.1);
    expect(errorIn((field) => field >= 4)).toBeLessThan(1e-3);
  }
}

describeWithShared('reference/families/models', 'files of YOLOv5 and its successors', () => {
  const cases = readJson(path('manifest.json')).cases.filter(({ refuse }) => !refuse);

  describeBackends([FAST_BACKEND], () => {
    test.each(cases)('$file gives its outputs, and a spec that builds its network', async (expected) => {
      const model = await loadModel(path(expected.file));
      await expectOutputs(model, expected.name);
      const { spec, ...metadata } = readMetadata(model);
      expect(metadata).toMatchObject({
        classes: expected.classNames,
        imageSize: expected.imageSize,
        pretrained: { fresh: [], adapted: [] },
      });
      expect(spec).toMatchObject({ base: expected.family.split('-')[0], size: expected.size ?? 'n' });
      expect(createModel({ ...spec, classes: metadata.classes }).countParams()).toBe(model.countParams());
      expect(model.getLayer('spp').getConfig().entryActivation).toBe(expected.sppfEntryActivation);
      expect(foldedNorms(model).length > 0).toBe(expected.form === 'fused');
    });

    test.each(['yolov8', 'yolo11'])('%s with added nodes keeps its layers’ names, and can be saved', async (name) => {
      const bytes = editedFile(path(`${name}.pt`), ({ model, at, tensor }) => {
        const widthOf = (node) => at(`model.${node}.cv2.conv`).state.get('out_channels');
        const repeated = Object.fromEntries([0, 1].map((index) => [index, identityConv(widthOf(6), tensor)]));
        insertNode(model, 6, torchModule('torch.nn.modules.container.Sequential', {}, repeated));
        insertNode(model, 2, identityConv(widthOf(2), tensor));
      });
      const model = await loadModel(await toSafetensors(await loadModel(bytes)));
      await expectOutputs(model, name);
      const stock = (await loadModel(path(`${name}.pt`))).layers.map(({ name }) => name);
      expect(model.layers.map(({ name }) => name).sort()).toEqual(
        [...stock, 'node3_conv', 'node8_0_conv', 'node8_1_conv'].sort(),
      );
      expect(backboneLayers(model)).toContain(model.getLayer('node8_1_conv'));
    });

    test('nodes that the head no longer reads are left out', async () => {
      const bytes = editedFile(path('yolov8.pt'), ({ at }) => {
        at('model.22').state.set('f', [15, 18]);
        for (const branch of ['cv2', 'cv3']) childrenOf(at(`model.22.${branch}`)).delete('2');
      });
      const [cut, whole] = [await loadModel(bytes), await loadModel(path('yolov8.pt'))];
      const valuesOf = (model) => model.predict(randomTensor([1, 32, 32, 3])).map((output) => output.arraySync());
      expect(valuesOf(cut)).toEqual(valuesOf(whole).slice(0, 2));
    });

    test('the description is not trusted, and a wrapped model is found', async () => {
      const bytes = editedFile(path('yolov8.pt'), ({ root, model }) => {
        model.state.set('yaml', new Map([['width_multiple', 1.25]]));
        root.set('model', torchModule('torch.nn.parallel.DataParallel', {}, { module: model }));
      });
      await expectOutputs(await loadModel(bytes), 'yolov8');
    });

    test('another epsilon, and variances that make up for it, give the same outputs', async () => {
      const { values } = readTorchFile(readFileSync(path('yolov8.pt'))).tensors.get('model.1.bn.running_var');
      const bytes = editedFile(path('yolov8.pt'), ({ at, tensor }) => {
        const { state } = at('model.1.bn');
        const buffers = state.get('_buffers').items ?? state.get('_buffers');
        state.set('eps', 0);
        buffers.set(
          'running_var',
          tensor([values.length], (index) => values[index] + 1e-3),
        );
      });
      await expectOutputs(await loadModel(bytes), 'yolov8');
    });

    test('shortcuts, pools and activations are those of the modules', async () => {
      const bytes = editedFile(path('yolov8.pt'), ({ at }) => {
        at('model.12.m.0').state.set('add', true);
        at('model.9.m').state.set('kernel_size', 7);
        childrenOf(at('model.3')).set('act', torchModule('torch.nn.modules.activation.ReLU'));
      });
      expect(readMetadata(await loadModel(bytes)).spec.layerOptions).toMatchObject({
        up4_block: { shortcut: true },
        spp: { poolSize: 7 },
        p3_transition: { activation: 'relu' },
      });
    });

    const retype = (module, type) => (edit) => (edit.at(module).type = type);
    const set = (module, name, value) => (edit) => edit.at(module).state.set(name, value);
    const activate = (module, name) => (edit) =>
      childrenOf(edit.at(module)).set('act', torchModule(`torch.nn.modules.activation.${name}`));
    test.each([
      ['yolov8-seg', () => {}, /a segmentation model \(SegmentationModel\)/],
      ['yolov8', retype('model.22', 'ultralytics.nn.modules.head.Pose26'), /a pose model \(Pose26\)/],
      ['yolov8', retype('model.22', 'ultralytics.nn.modules.head.OBB'), /an oriented-box model/],
      ['yolov8', ({ model }) => (model.type = 'ultralytics.nn.tasks.WorldModel'), /it has WorldModel/],
      ['yolov8', retype('model.4', 'ultralytics.nn.modules.block.C2fCIB'), /it has C2fCIB, .* at model\.4\b/],
      ['yolov8', retype('model.4', 'my.blocks.C2f'), /it has my\.blocks\.C2f/],
      ['yolov5', retype('model.0', 'models.common.Focus'), /it has Focus/],
      ['yolov8', activate('model.2.cv2', 'Mish'), /it has Mish/],
      ['yolov8', activate('model.2.cv2', 'ReLU'), /model\.2\.cv2\.conv has the activation "relu"/],
      ['yolov8', set('model.4.m.1', 'add', false), /Bottleneck at model\.4\.m\.1 has add = false/],
      ['yolov8', set('model.4.m.0.cv1.conv', 'dilation', [2, 2]), /has the dilation 2/],
      ['yolov8', set('model.4.m.0.cv1.conv', 'padding', [0, 0]), /has the padding 0/],
      ['yolov8', set('model.10', 'mode', 'bilinear'), /Upsample at model\.10 has mode = bilinear/],
      ['yolov8', set('model.11', 'f', [-1, 15]), /reads node 15, which does not come before it/],
      ['yolov8', set('model.0.conv', 'in_channels', 4), /images of 4 channels/],
      ['yolov8', set('model.8.cv2.conv', 'out_channels', 1e6), /most of its weights are missing/],
      ['yolov8', ({ model }) => model.state.set('names', ['a']), /names 1 classes, but its head has 3/],
      ['yolo11', set('model.10.m.0', 'add', false), /PSABlock at model\.10\.m\.0 has add = false/],
    ])('edit %# of %s is refused by name', async (name, edit, message) => {
      const file = join(temporaryFolder({ 'best.pt': editedFile(path(`${name}.pt`), edit) }), 'best.pt');
      await tf.ready();
      await expectNoLeak(async () => {
        const error = await loadModel(file).catch((error) => error);
        expect(error).toBeInstanceOf(FileError);
        expect(error.file).toBe(file);
        expect(error.message).toMatch(message);
      });
    });
  });

  describeBackends(['wasm', 'webgpu'], () => {
    test.each(cases)('$file gives its outputs', async ({ name, file }) => {
      const model = await loadModel(path(file));
      await expectOutputs(model, name);
      model.dispose();
    });
  });
});
