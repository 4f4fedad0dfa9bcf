// Fills a model from a state dict with the official checkpoints' names and PyTorch's layout.
import * as tf from '@tensorflow/tfjs';
import { toTensor } from './tensors.js';

const SPPCSPC = {
  entry: 'cv1',
  short: 'cv2',
  pre3x3: 'cv3',
  pre1x1: 'cv4',
  post1x1: 'cv5',
  post3x3: 'cv6',
  out: 'cv7',
};
const PARTS = {
  primary: 'cv1',
  cheap: 'cv2',
  kernel: 'weight',
  depthwise_kernel: 'weight',
  gamma: 'weight',
  beta: 'bias',
  moving_mean: 'running_mean',
  moving_variance: 'running_var',
};

/** The official nodes that a layer spans, in order. Null stands for a pool or a concat. */
function nodesOf(layer) {
  switch (layer.getClassName()) {
    case 'DetectionELAN':
      return [
        'short',
        'entry',
        ...Array.from({ length: layer.getConfig().depth }, (_, i) => `stack${i + 1}`),
        null,
        'out',
      ];
    case 'DetectionTransition':
      return [null, 'pooled', 'reduce', 'down', 'fusion'];
    case 'DetectionTinySPP':
      return ['short', 'entry', null, null, null, null, 'post1x1', null, 'out'];
    default:
      return layer.name.endsWith('attention') ? [] : [null];
  }
}

function officialKey(layer, path, first, headNode) {
  const translate = (parts) => parts.map((part) => PARTS[part] ?? part).join('.');
  const [part, ...rest] = path;
  const level = Number(layer.name[1]) - 3;
  if (layer.name.endsWith('attention')) return `attention.${translate(path)}`;
  if (nodesOf(layer).includes(part)) return `model.${first + nodesOf(layer).indexOf(part)}.${translate(rest)}`;
  switch (layer.getClassName()) {
    case 'DetectionSPPCSPC':
      return `model.${first}.${SPPCSPC[part]}.${translate(rest)}`;
    case 'DetectionRepConv':
      return `model.${first}.rbr_${part === 'branch3x3' ? 'dense' : '1x1'}.${Number(rest[0] === 'bn')}.${PARTS[rest[1]]}`;
    case 'DetectionHead':
      if (part === 'conv') return `model.${headNode}.m.${level}.${translate(rest)}`;
      return `model.${headNode}.${part === 'implicit_add' ? 'ia' : 'im'}.${level}.implicit`;
    default:
      return `model.${first}.${translate(path)}`;
  }
}

export function loadOfficialWeights(model, stateDict) {
  const isHead = (layer) => layer.getClassName() === 'DetectionHead';
  // Ids follow the order of creation, which is the official order but for the heads.
  const layers = model.layers.slice(1).sort((a, b) => isHead(a) - isHead(b) || a.id - b.id);
  const headNode = layers.filter((layer) => !isHead(layer)).flatMap(nodesOf).length;
  const unused = new Set(Object.keys(stateDict).filter((key) => !/num_batches_tracked|anchor/.test(key)));
  let node = 0;
  for (const layer of layers) {
    for (const weight of layer.weights) {
      const path = weight.originalName.split('/').slice(1);
      const key = officialKey(layer, path, node, headNode);
      if (!unused.delete(key)) throw new Error(`${weight.originalName} wants ${key}`);
      const order = { kernel: [2, 3, 1, 0], depthwise_kernel: [2, 3, 0, 1] }[path.at(-1)];
      tf.tidy(() => {
        const stored = toTensor(stateDict[key]);
        weight.write(order ? tf.transpose(stored, order) : tf.reshape(stored, weight.shape));
      });
    }
    node += nodesOf(layer).length;
  }
  if (unused.size > 0) throw new Error(`Unused: ${[...unused].join(', ')}`);
}
