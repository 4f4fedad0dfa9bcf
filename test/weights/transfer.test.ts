import { createModel, presets, transferWeights } from 'tfjs-detection-layers';
import { expect, test } from 'vitest';
import { eca } from '../../examples/custom-layer/eca.js';
import { readMetadata } from '../../src/models/metadata.js';
import { describeBackends, FAST_BACKEND } from '../support/backends.js';
import { calibrate } from '../support/compiling.js';
import { expectNoLeak, largestDifference, randomTensor, readWeights } from '../support/tensors.js';

const common = { classes: ['bud', 'flower', 'leaf'], width: 0.06, anchors: [[[9, 9]], [[20, 30]], [[50, 40]]] };
const images = () => randomTensor([1, 64, 64, 3], 1, 0, 1);
const headsOf = (model) => Promise.all(model.predict(images()).map((head) => head.array()));
const trained = (spec) => calibrate(createModel({ ...common, ...spec, seed: 1 }), [2, 64, 64, 3]);

describeBackends([FAST_BACKEND], () => {
  test.each([
    { attention: 'cbam', fusion: 'weighted' },
    { attention: 'coordinate', attentionLevels: ['p3', 'p4', 'p5'] },
    { attention: 'se', fusion: 'weighted', base: 'tiny' },
    { attention: eca },
  ])('inserting %j changes no output', async (variant) => {
    const source = trained({ base: variant.base });
    const target = createModel({ ...common, ...variant, seed: 2 });
    let report;
    await expectNoLeak(async () => (report = await transferWeights(source, target)));
    expect(report.unused).toEqual([]);
    expect(report.fresh.filter((name) => !name.includes('_attention/'))).toEqual([]);
    expect([...report.copied, ...report.adapted, ...report.fresh].sort()).toEqual(
      target.weights.map((weight) => weight.originalName).sort(),
    );
    expect(largestDifference((await headsOf(target)).flat(4), (await headsOf(source)).flat(4))).toBeLessThan(1e-3);
  });

  test('other classes keep the boxes, the objectness, the anchors and the classes that they share', async () => {
    const source = trained({ base: 'tiny' });
    const target = createModel({
      ...common,
      base: 'tiny',
      classes: ['leaf', 'weed'],
      anchors: [[[1, 1]], [[2, 2]], [[3, 3]]],
    });
    const { adapted, fresh } = await transferWeights(source, target);
    expect([adapted.length, fresh]).toEqual([9, []]);
    expect(readMetadata(target).spec.anchors).toEqual(common.anchors);
    const fields = async (model, kept) =>
      (await headsOf(model)).flat(3).flatMap((cell) => kept.map((field) => cell[field]));
    expect(
      largestDifference(await fields(target, [0, 1, 2, 3, 4, 5]), await fields(source, [0, 1, 2, 3, 4, 7])),
    ).toBeLessThan(1e-4);
  });

  test("a GhostConv keeps the first half of its convolution's channels, and the mean of the rest", async () => {
    const source = trained({});
    const target = createModel({ ...common, ...presets.ltcb });
    const { fresh, unused } = await transferWeights(source, target);
    expect([fresh.filter((name) => !name.includes('_attention/')), unused]).toEqual([[], []]);

    const [theirs, ours] = await Promise.all([source, target].map(readWeights));
    const half = ours['p5_elan/out/primary/bn/gamma'].length;
    expect([...ours['p5_elan/out/primary/conv/kernel']]).toEqual(
      [...theirs['p5_elan/out/conv/kernel']].filter((_, index) => index % (2 * half) < half),
    );
    const silu = (x) => x / (1 + Math.exp(-x));
    const normal = Array.from({ length: 801 }, (_, index) => index / 100 - 4);
    ours['p5_elan/out/cheap/bn/beta'].forEach((beta, channel) => {
      const [gamma, centre] = ['gamma', 'beta'].map((name) => theirs[`p5_elan/out/bn/${name}`][half + channel]);
      const mean =
        normal.reduce((total, z) => total + silu(centre + gamma * z) * Math.exp(-(z ** 2) / 2), 0) /
        (100 * Math.sqrt(2 * Math.PI));
      expect(Math.abs(silu(beta) - mean)).toBeLessThan(0.02);
    });
  });

  test('models that share nothing are refused', async () => {
    const [source, target] = [0.5, 0.06].map((width) => createModel({ ...common, base: 'tiny', width }));
    await expect(transferWeights(source, target)).rejects.toThrow('the same base and width');
  });
});
