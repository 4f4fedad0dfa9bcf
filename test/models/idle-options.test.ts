import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { cbam, connect, createModel, ltcbYolov7, presets, profile } from 'tfjs-detection-layers';
import { expect, test } from 'vitest';
import { checkShared, onTopOf } from '../../src/models/idle-options.js';
import { readMetadata } from '../../src/models/metadata.js';

const narrow = { classes: 2, width: 0.1, seed: 1 };
const neck = (maps) =>
  maps.map((map, level) => connect(tf.layers.conv2d({ name: `own${level}`, filters: 8, kernelSize: 1 }), map));

function networkOf(spec) {
  const model = createModel({ ...narrow, ...spec });
  const json = model.toJSON();
  model.dispose();
  return json;
}

test.each([
  [{ ghostNeckElan: true, fusion: 'bifpn' }, 'ghostNeckElan has nothing to act on with fusion "bifpn"'],
  [{ ghostBackboneElan: true, backbone: 'efficientNetB0' }, 'with backbone "efficientNetB0"'],
  [{ attentionLevels: ['p5'] }, 'attentionLevels has nothing to act on with attention "none"'],
  [{ attention: cbam, attentionReduction: 8 }, 'attentionReduction has nothing to act on with attention of your own'],
  [{ bifpnRepeats: 3 }, 'set { bifpnRepeats: undefined }'],
  [{ neck, fusion: 'weighted' }, 'set { fusion: "concat" }'],
  [{ ...presets.ltcb, fusion: 'bifpn' }, 'set { ghostNeckElan: false, ghostNeckTransition: false }'],
])('%j is refused', (spec, message) => expect(() => networkOf(spec)).toThrow(message));

test('each option changes the network or is refused, whatever the other parts are', () => {
  const parts = fc.record({
    base: fc.constantFrom('yolov7', 'tiny'),
    backbone: fc.constantFrom('elan', 'mobileNetV3Large'),
    attention: fc.constantFrom('none', 'se', cbam),
    neck: fc.constantFrom('base', neck),
    fusion: fc.constantFrom('concat', 'bifpn'),
  });
  const changes = fc.constantFrom(
    { ghostBackboneElan: true },
    { ghostBackboneTransition: true },
    { ghostNeckElan: 'both' },
    { ghostNeckTransition: true },
    { attentionLevels: ['p3'] },
    { attentionReduction: 2 },
    { bifpnRepeats: 1 },
    { fusion: 'weighted' },
    { activation: 'relu6' },
  );
  const holds = (spec, change) => {
    fc.pre(spec.neck === 'base' || spec.fusion === 'concat');
    const plain = networkOf(spec);
    try {
      return networkOf({ ...spec, ...change }) !== plain;
    } catch ({ message }) {
      return message.startsWith(`createModel: ${Object.keys(change)[0]} `);
    }
  };
  fc.assert(fc.property(parts, changes, holds), { numRuns: 30 });
});

test.each(['yolov7', 'ltcb', 'ltcb7'])("the spec that %s's model stores builds it again", (name) => {
  const { spec } = readMetadata(createModel({ ...presets[name], ...narrow }));
  expect(networkOf(spec)).toBe(networkOf(presets[name]));
});

test.each([
  ['ltcb6', 25647476],
  ['ltcb7', 24646640],
])('%s has %d parameters', (name, params) => {
  const model = createModel({ ...presets[name], classes: 2 });
  expect(profile(model).params).toBe(params);
  model.dispose();
});

test("a preset's function gives up its options for a part that is replaced, but never the caller's", () => {
  expect(ltcbYolov7({ ...narrow, backbone: 'mobileNetV3Large' }).toJSON()).toBe(networkOf(presets.ltcb7));
  expect(() => ltcbYolov7({ ...narrow, fusion: 'bifpn', ghostNeckElan: true })).toThrow('ghostNeckElan has nothing');
});

test('an option that variants share goes to those that it acts in, and there must be one', () => {
  const shared = { attentionLevels: ['p3'], width: 0.5 };
  expect([{}, { attention: 'se' }].map((own) => onTopOf(shared, own))).toEqual([
    { width: 0.5 },
    { ...shared, attention: 'se' },
  ]);
  expect(() => checkShared('ablate', shared, [{}, { attention: 'se' }])).not.toThrow();
  expect(() => checkShared('ablate', shared, [{}, { fusion: 'weighted' }])).toThrow(
    'ablate: attentionLevels has nothing to act on',
  );
});
