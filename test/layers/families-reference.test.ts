// The blocks of YOLOv5, YOLOv8, YOLO11 and YOLO26. Their heads are tested in ../heads.
import * as tf from '@tensorflow/tfjs';
import * as library from 'tfjs-detection-layers';
import { describe, expect, test } from 'vitest';
import { psaBlock, selfAttention } from '../../src/layers/attention/c2psa.js';
import { describeBackends } from '../support/backends.js';
import { testLayerCase } from '../support/layer-cases.js';
import { describeWithShared, shared } from '../support/needs.js';
import { readJson } from '../support/tensors.js';

/** For a part of a block that is no layer of its own. */
class Part extends library.Block {
  static className = 'Part';

  constructor(name, wire) {
    super({ name }, {});
    this.forward = (scope, [x]) => wire(scope, x);
  }
}

const hidden = ({ expansion, ...args }) => ({ ...args, hiddenFilters: Math.floor(args.filters * expansion) });

const LAYERS = {
  Conv: library.convBnAct,
  DWConv: ({ name, kernelSize, strides, activation }) =>
    new Part(name, (scope, x) =>
      scope.at('conv').depthwiseConv(x, { kernelSize, strides, activation, batchNorm: scope.at('bn') }),
    ),
  GhostConv: library.ghostConv,
  Bottleneck: (args) => library.bottleneck(hidden(args)),
  GhostBottleneck: library.ghostBottleneck,
  C3: library.c3,
  C3k: (args) => library.c3({ ...args, kernelSizes: [3, 3] }),
  C3Ghost: (args) => library.c3({ ...args, unit: 'ghost' }),
  C2f: library.c2f,
  C3k2: ({ inner, ...args }) => library.c3k2({ ...hidden(args), unit: inner }),
  SPPF: library.sppf,
  Attention: ({ name, heads }) => new Part(name, (scope, x) => selfAttention(scope, x, heads)),
  PSABlock: ({ name, heads }) => new Part(name, (scope, x) => psaBlock(scope, x, heads)),
  C2PSA: library.c2psa,
};

function buildCase({ layer, config, inputShapes: [shape] }) {
  const inputs = tf.input({ shape: [null, null, shape[3]] });
  return tf.model({ inputs, outputs: LAYERS[layer]({ ...config, name: 'it' }).apply(inputs) });
}

const officialPath = (path) => path.replace('primary', 'cv1').replace('cheap', 'cv2');

describeWithShared('reference/families/layers', "the families' blocks", () => {
  const folder = shared('reference/families/layers');
  const cases = readJson(`${folder}/manifest.json`).cases.filter(({ layer }) => !layer.endsWith('Head'));
  describeBackends(['tensorflow', 'wasm', 'webgpu'], () => {
    describe.each(cases)('$name', (reference) => testLayerCase(folder, reference, buildCase, officialPath));
  });
});

test.each([
  ['c3', { unit: 'ghost', shortcut: false }, 'shortcut and kernelSizes have nothing to act on with unit "ghost"'],
  ['c3k2', { unitRepeats: 3 }, 'unitRepeats has nothing to act on with unit "bottleneck"'],
  ['c3k2', { unit: 'c3k', heads: 2 }, 'heads has nothing to act on with unit "c3k"'],
])('%s refuses %j', (layer, args, message) => expect(() => library[layer]({ filters: 8, ...args })).toThrow(message));
