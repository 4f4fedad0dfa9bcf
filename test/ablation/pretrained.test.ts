import 'tfjs-detection-layers/node';
import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { createModel, saveModel } from 'tfjs-detection-layers';
import { expect, test } from 'vitest';
import { updateMetadata } from '../../src/models/metadata.js';
import { describeBackends, FAST_BACKEND } from '../support/backends.js';
import { temporaryFolder } from '../support/folders.js';
import { study } from '../support/small-study.js';

const tiny = { base: 'yolov8', width: 0.03, bins: 2, levels: ['p4', 'p5'] };

async function saveTo(path, seed) {
  const model = createModel({ ...tiny, classes: 3, seed });
  updateMetadata(model, { imageSize: 32 });
  await saveModel(model, path);
  model.dispose();
}

describeBackends([FAST_BACKEND], () => {
  test('a variant starts from a file, which may move but not change', async () => {
    const root = temporaryFolder();
    const [file, moved, folder] = ['a.safetensors', 'b.safetensors', 'study'].map((name) => join(root, name));
    const from = (from) => ({ variants: { SE: { from, attention: 'se' } }, seeds: 1, epochs: 1, folder });
    await saveTo(file, 1);
    const { rows, csv } = await study(from(file));
    expect(rows[0].modules).toEqual(expect.arrayContaining(['YOLOv8n', 'SE', 'pretrained']));

    copyFileSync(file, moved);
    expect(await study(from(moved))).toMatchObject({ started: [], csv });
    await saveTo(file, 2);
    await expect(study(from(file))).rejects.toThrow(/starting weights of seed 1 differ/);
    await expect(study(from(join(root, 'none.pt')))).rejects.toThrow(/none\.pt: cannot be loaded/);
  });

  test('a variant that began under the default recipe keeps it', async () => {
    const folder = join(temporaryFolder(), 'study');
    const run = (pretrained, seeds) => {
      const variant = (spec) => {
        const model = createModel({ ...tiny, ...spec });
        updateMetadata(model, { pretrained });
        return model;
      };
      return study({ variants: { variant }, seeds, epochs: 1, folder });
    };
    await run(undefined, 1);
    const { started, failed } = await run({ fresh: [], adapted: [] }, 2);
    expect([started.length, failed]).toEqual([1, []]);
  });
});
