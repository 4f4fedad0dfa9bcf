// YOLOv5, YOLOv8, YOLO11 and YOLO26. Their outputs are compared with PyTorch's where their files are read.
import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { connect, createModel, presets, profile } from 'tfjs-detection-layers';
import { expect, test } from 'vitest';
import { countMacs } from '../../src/graph/feature.js';
import { inputFeature } from '../../src/graph/primitives/sources.js';
import { isBlock } from '../../src/layers/block.js';
import { buildModel } from '../../src/models/create-model.js';
import { describeDetector } from '../../src/models/detector-info.js';
import { onTopOf, withoutIdle } from '../../src/models/idle-options.js';
import { readMetadata } from '../../src/models/metadata.js';
import { backboneLayers, modulesOf } from '../../src/models/parts.js';
import { outputShapes, walkModel } from '../../src/models/walk.js';
import { product, sum } from '../../src/support/numbers.js';
import { describeBackends, FAST_BACKEND } from '../support/backends.js';
import { rowsUnder } from '../support/docs.js';
import { describeWithShared, shared } from '../support/needs.js';
import { expectNoLeak, readJson } from '../support/tensors.js';

const P2 = ['p2', 'p3', 'p4', 'p5'];
const GHOST = presets.ltcb4;
const BASES = ['yolov5', 'yolov5u', 'yolov8', 'yolo11', 'yolo26'];

/** A model whose layers make no weights, so that the largest costs no more than the smallest. */
const skeleton = (spec) =>
  buildModel({ classes: 2, seed: 1, ...spec }, (create, args, inputs) =>
    connect(Object.assign(create(args), { built: true }), inputs),
  );

const networkOf = (spec) => skeleton(spec).toJSON();

/** At 640 px. Fusing makes one bias of a batch norm's four vectors, and drops a head that only the loss reads. */
function countsOf(spec) {
  const counts = { params: 0, statistics: 0, macs: 0, fusedParams: 0, fusedMacs: 0 };
  walkModel(skeleton(spec), [[1, 640, 640, 3]], (layer, shapes) => {
    if (isBlock(layer)) {
      const weights = new Map();
      const macs = countMacs([layer.trace(shapes.map(inputFeature), (weight) => weights.set(weight.path, weight))]);
      const count = (roles) =>
        sum([...weights.values()].filter(({ role }) => roles.test(role)).map(({ shape }) => product(shape)));
      const params = count(/./) - count(/mean|variance/);
      counts.params += params;
      counts.statistics += count(/mean|variance/);
      counts.macs += macs;
      if (!layer.getConfig().auxiliary) {
        counts.fusedParams += params - count(/scale/);
        counts.fusedMacs += macs;
      }
    }
    return outputShapes(layer, shapes);
  });
  return counts;
}

describeWithShared('reference/families/counts.json', 'official counts', () => {
  test.each(readJson(shared('reference/families/counts.json')).cases)(
    '$name with $numClasses classes',
    ({ family, size, numClasses, attentionMacs, training, fused }) => {
      const [base, ...variants] = family.split('-');
      const changes = { ...(variants.includes('p2') && { levels: P2 }), ...(variants.includes('ghost') && GHOST) };
      expect(countsOf({ base, size, classes: numClasses, ...changes })).toEqual({
        params: training.trainableParams,
        statistics: training.batchNormStatistics,
        macs: training.convMacs + attentionMacs,
        fusedParams: fused.trainableParams,
        fusedMacs: fused.convMacs + attentionMacs,
      });
    },
  );
});

test('profile counts a built model as its skeleton is counted', () => {
  const model = createModel({ base: 'yolo26', classes: 2 });
  const { params, macs } = countsOf({ base: 'yolo26' });
  expect(profile(model)).toMatchObject({ params, macs });
  model.dispose();
});

test("the docs give the baselines' counts", () => {
  const rows = rowsUnder('docs/models.md', "The papers' baselines");
  expect(rows).toHaveLength(5);
  for (const [name, , ...printed] of rows) {
    const { params, macs } = countsOf(presets[name.split('`')[1]]);
    expect(printed.slice(0, 2), name).toEqual([params, macs].map((count) => count.toLocaleString('en-US')));
  }
});

test.each(BASES)('in %s, each option changes the network in a way of its own', (base) => {
  const changes = [
    {},
    ...Object.keys(GHOST).map((key) => ({ [key]: true })),
    { size: 's' },
    { width: 0.5 },
    { depth: 2 },
    { levels: P2 },
    { activation: 'relu' },
    { backbone: 'mobileNetV3Large' },
    { attention: 'cbam' },
    { attention: 'cbam', attentionLevels: ['p3'] },
    { fusion: 'weighted' },
    { fusion: 'bifpn' },
    { head: base === 'yolov5' ? 'endToEnd' : 'anchor' },
    { head: 'decoupled', bins: 4 },
    { head: 'decoupled', classFilters: 24 },
    { layerOptions: { spp: { pools: 2 } } },
  ];
  expect(new Set(changes.map((change) => networkOf({ base, ...change }))).size).toBe(changes.length);
});

test.each([
  [{ base: 'yolov7', size: 's' }, 'size has nothing to act on with base "yolov7"'],
  [{ base: 'tiny', depth: 2 }, 'depth has nothing to act on with base "tiny"'],
  [{ base: 'yolov5', bins: 8 }, 'bins has nothing to act on with head "anchor"'],
  [{ anchors: Array(3).fill([[4, 4]]) }, 'anchors has nothing to act on with head "decoupled"'],
  [{ ghostNeckElan: 'both' }, 'ghostNeckElan must be true or false for "yolov8"'],
  [{ backbone: 'elan' }, 'backbone must be one of "csp"'],
  [{ levels: ['p2', 'p4'] }, 'levels must be two or more neighbours'],
  [{ layerOptions: { sppf: { pools: 2 } } }, 'layerOptions has "sppf", which is no layer'],
  [{ layerOptions: { spp: { name: 'other' } } }, 'options other than name'],
  [{ layerOptions: { spp: { pool: 2 } } }, 'SPPF "spp": unknown option "pool"'],
])('%j is refused', (spec, message) =>
  expect(() => createModel({ base: 'yolov8', classes: 2, width: 0.01, ...spec })).toThrow(message),
);

test('a change of head or levels drops the anchors that it outdates, and options of layers add up', () => {
  const { spec } = readMetadata(
    skeleton({ base: 'yolov5', layerOptions: { spp: { pools: 2 }, stem0: { filters: 8 } } }),
  );
  expect(onTopOf(spec, { attention: 'se' })).toHaveProperty('anchors');
  expect(onTopOf(spec, { head: 'decoupled' })).not.toHaveProperty('anchors');
  expect(onTopOf(spec, { levels: P2 })).not.toHaveProperty('anchors');
  expect(onTopOf(spec, { layerOptions: { spp: { poolSize: 3 }, stem0: undefined } }).layerOptions).toEqual({
    spp: { pools: 2, poolSize: 3 },
  });
});

test("YOLOv7's stored spec has none of the other families' options", () => {
  expect(Object.keys(readMetadata(skeleton({})).spec)).toEqual([
    ...['base', 'width', 'activation', 'backbone', 'neck', ...Object.keys(GHOST)],
    ...['attention', 'fusion', 'anchors', 'seed'],
  ]);
});

test.each([
  [{ base: 'yolov5u', size: 's' }, 'YOLOv5su'],
  [{ base: 'yolo11', levels: P2, attention: 'coordinate', head: 'anchor' }, 'YOLO11n, P2-P3-P4-P5, CA, anchor head'],
  [presets.ghostSeYolov5, 'YOLOv5l, backbone C3Ghost, backbone GhostConv, neck C3Ghost, neck GhostConv, SE'],
  [{ ...presets.ltcb1, head: 'decoupled' }, 'backbone L-ELAN, decoupled head'],
])('a study describes %j', (spec, words) => expect(modulesOf(skeleton(spec)).join(', ')).toBe(words));

test.each(BASES)("%s's backbone is its first nine layers", (base) => {
  const names = backboneLayers(skeleton({ base, attention: 'se' })).map(({ name }) => name);
  expect(names).toEqual(['image', 'stem0', ...P2.flatMap((level) => [`${level}_transition`, `${level}_block`])]);
});

describeBackends([FAST_BACKEND], () => {
  const specs = fc
    .record({
      base: fc.constantFrom(...BASES, 'yolov7', 'tiny'),
      size: fc.constantFrom('n', 'm'),
      levels: fc.constantFrom(P2, P2.slice(1), P2.slice(2), P2.slice(0, 3)),
      backbone: fc.constantFrom(undefined, undefined, 'mobileNetV3Large'),
      ghostBackboneElan: fc.boolean(),
      ghostNeckElan: fc.boolean(),
      ghostNeckTransition: fc.boolean(),
      attention: fc.constantFrom('none', 'cbam', 'coordinate', 'se'),
      fusion: fc.constantFrom('concat', 'weighted', 'bifpn'),
      head: fc.constantFrom('anchor', 'decoupled', 'endToEnd'),
    })
    .map((spec) => withoutIdle(spec));

  test('any head fits any body at any levels, and the stored spec builds it again', () =>
    fc.assert(
      fc.asyncProperty(specs, (spec) =>
        expectNoLeak(() => {
          const model = createModel({ ...spec, classes: 2, width: 0.04 });
          const strides = spec.levels.map((level) => 2 ** level[1]);
          const expected = spec.head === 'endToEnd' ? [...strides, ...strides] : strides;
          expect(describeDetector(model).levels.map(({ stride }) => stride)).toEqual(expected);
          const rows = tf.tidy(() => model.predict(tf.zeros([1, 32, 64, 3])).map(({ shape }) => shape[1]));
          expect(rows).toEqual(expected.map((stride) => 32 / stride));
          expect(networkOf(readMetadata(model).spec)).toBe(model.toJSON());
          model.dispose();
        }),
      ),
      { numRuns: 20 },
    ));
});
