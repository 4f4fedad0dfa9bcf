import type * as tf from '@tensorflow/tfjs';
import { inputFeature } from '../../graph/primitives/sources.js';
import { isBlock } from '../../layers/block.js';
import { FOLDED_VARIANCE, NORM_EPSILON } from '../../layers/scope.js';
import { createModel } from '../../models/create-model.js';
import { isKernel, manifestOf, type WeightAxis, type WeightEntry } from '../../models/manifest.js';
import { readMetadata, updateMetadata } from '../../models/metadata.js';
import { FileError } from '../../support/errors.js';
import { product, sum } from '../../support/numbers.js';
import { transpose } from '../../support/strided.js';
import type { HostTensor } from '../arrays.js';
import { recordFolded } from '../folded-norms.js';
import { checkFinite, valueCount, type WeightValues, writeValues } from '../model-weights.js';
import { checkClasses } from './blocks.js';
import { checkConvolutions } from './check-convolutions.js';
import type { StateDict, TorchModel } from './checkpoint.js';
import { buildNetwork } from './infer-family.js';
import { inferSpec } from './infer-spec.js';
import type { TorchModule } from './module.js';
import { type FileLayer, readNetwork } from './nodes.js';
import { officialNames } from './official-names.js';
import { assumedSize } from './training-size.js';

/** PyTorch's kernels are [outputs, inputs, height, width], or [channels, 1, height, width] if depthwise. */
const TORCH_AXES: Partial<Record<WeightAxis, number>> = {
  outputs: 0,
  channels: 0,
  inputs: 1,
  multiplier: 1,
  height: 2,
  width: 3,
};
const NOT_WEIGHTS = /\.(num_batches_tracked|anchors|anchor_grid|total_ops|total_params|dfl\.conv\.weight)$/;

/**
 * Where a weight of the training form is in a fused file: under another name, or folded away and so a constant.
 * Batch norms become identities that add the convolution's bias.
 */
function inFusedForm(name: string): string | number {
  if (/\.(bn|rbr_\w+\.1)\.running_var$/.test(name)) return FOLDED_VARIANCE;
  if (/\.(bn|rbr_\w+\.1)\.weight$|\.im\./.test(name)) return 1;
  if (/running_mean$|\.rbr_1x1\.|\.ia\./.test(name)) return 0;
  return name
    .replace(/bn\.bias$/, 'conv.bias')
    .replace('rbr_dense.0.', 'rbr_reparam.')
    .replace('rbr_dense.1.', 'rbr_reparam.');
}

function sourceOf(name: string, tensors: StateDict): string | number {
  // Fusing folds the implicit vectors into the head, and yet leaves them in the file.
  if (name.endsWith('.implicit'))
    return tensors.has(name) && !tensors.has('model.0.conv.bias') ? name : inFusedForm(name);
  const foldedBias = name.replace(/bn\.\w+$/, 'conv.bias').replace(/rbr_.*/, 'rbr_reparam.bias');
  return !tensors.has(name) && tensors.has(foldedBias) ? inFusedForm(name) : name;
}

function inOurLayout(name: string, tensor: HostTensor, { weight, role, axes }: WeightEntry): Float32Array {
  const order = isKernel(role) && axes.map((axis) => TORCH_AXES[axis]!);
  const fits = order
    ? tensor.shape.length === order.length && order.every((axis, index) => tensor.shape[axis] === weight.shape[index])
    : tensor.values.length === weight.shape[0];
  if (!fits) throw new FileError(`${name} has the shape [${tensor.shape}], which does not fit ${weight.originalName}`);
  return order ? transpose(tensor, order).values : tensor.values;
}

function valuesFor(names: Map<WeightEntry, string>, tensors: StateDict, network: string): WeightValues {
  const unused = new Set([...tensors.keys()].filter((name) => !NOT_WEIGHTS.test(name)));
  const values: WeightValues = new Map();
  for (const [entry, name] of names) {
    const { weight } = entry;
    const source = sourceOf(name, tensors);
    if (typeof source === 'number') values.set(weight, new Float32Array(valueCount(weight)).fill(source));
    else if (tensors.has(source)) values.set(weight, inOurLayout(source, tensors.get(source)!, entry));
    else throw new FileError(`it lacks ${source}`);
    unused.delete(typeof source === 'number' ? name : source);
  }
  if (unused.size > 0)
    throw new FileError(`it has ${unused.size} weights that ${network} has not, such as ${[...unused][0]}`);
  return checkFinite(values, (name) => `its values for ${name} are not finite`);
}

/** A model with new weights, and where its file has each of them. */
interface Import {
  model: tf.LayersModel;
  names: Map<WeightEntry, string>;
  /** The prefixes of the file's weights that have no effect on its outputs. */
  idle?: string[];
  /** What messages call the network. */
  title: string;
}

function importYolov7(torch: TorchModel): Import {
  const model = createModel(inferSpec(torch));
  return { model, names: officialNames(model), title: 'YOLOv7' };
}

/** A file that lacks its weights must not make us build a large model. */
function checkSize(layers: readonly FileLayer[], tensors: StateDict): void {
  let needed = 0;
  for (const { layer, inputShapes } of layers)
    if (isBlock(layer)) layer.trace(inputShapes.map(inputFeature), ({ shape }) => (needed += product(shape)));
  if (needed > 4 * sum([...tensors.values()].map(({ values }) => values.length)))
    throw new FileError('most of its weights are missing');
}

function importModules(torch: TorchModel, modules: TorchModule[]): Import {
  checkClasses(modules);
  for (const [key, { values }] of torch.tensors)
    if (key.endsWith('.dfl.conv.weight') && values.some((value, bin) => value !== bin))
      throw new FileError(`${key} is not 0, 1, 2 and so on, so its bins mean other distances`);
  const network = readNetwork(torch, modules[0]);
  checkSize(network.layers, torch.tensors);
  const classCount = network.headSpec.classes;
  if (torch.classes && torch.classes.length !== classCount)
    throw new FileError(`it names ${torch.classes.length} classes, but its head has ${classCount}`);

  const { model, sources } = buildNetwork(network, modules[0]);
  if (torch.classes) updateMetadata(model, { classes: torch.classes });
  const names = manifestOf(model).weights.map(
    (entry) => [entry, sources.get(entry.layer.name)!.keyOf(entry.path)] as const,
  );
  return { model, names: new Map(names), idle: network.idle, title: 'its network' };
}

/** YOLOv7 and YOLOv5 have the same classes for a model and a head, so their blocks tell them apart. */
const isYolov7 = ([model, ...rest]: TorchModule[]): boolean =>
  !/^ultralytics\.|(Detection|Segmentation|Classification)Model$/.test(model.object.type) &&
  !rest.some(({ kind }) => /^(C3|C2f|SPPF$|Focus$|BottleneckCSP$)/.test(kind));

/** Our batch norms have one epsilon, so any other is moved into the scale. */
function withOurEpsilon(tensors: StateDict, modules: readonly TorchModule[]): StateDict {
  const result = new Map(tensors);
  for (const module of modules) {
    const [scale, variance] = ['weight', 'running_var'].map((name) => tensors.get(module.prefix + name));
    const epsilon = module.get('eps');
    if (!scale || !variance || typeof epsilon !== 'number' || epsilon === NORM_EPSILON) continue;
    const ratio = (spread: number): number => Math.sqrt((spread + NORM_EPSILON) / (spread + epsilon));
    const values = scale.values.map((value, channel) => value * ratio(variance.values[channel]));
    result.set(`${module.prefix}weight`, { ...scale, values });
  }
  return result;
}

/** Builds the detector that a PyTorch model's tensors belong to, and fills it. */
export function modelFromTorch(torch: TorchModel): tf.LayersModel {
  const { modules } = torch;
  // Training on several GPUs, or compiled, wraps the model.
  const tensors = withOurEpsilon(
    new Map([...torch.tensors].map(([name, tensor]) => [name.replace(/^(module\.|_orig_mod\.)+/, ''), tensor])),
    modules ?? [],
  );
  const byModules = modules && !isYolov7(modules);
  const {
    model,
    names,
    title,
    idle = [],
  } = byModules ? importModules({ ...torch, tensors }, modules) : importYolov7({ ...torch, tensors });
  try {
    for (const key of tensors.keys()) if (idle.some((prefix) => key.startsWith(prefix))) tensors.delete(key);
    writeValues(valuesFor(names, tensors, title));
    if (byModules)
      checkConvolutions(model, new Map([...names].map(([{ weight }, name]) => [weight, name])), modules[0]);
    const absent = new Set([...names].flatMap(([{ weight }, name]) => (tensors.has(name) ? [] : weight)));
    recordFolded(model, ({ variance }) => absent.has(variance));
    const { spec, classes } = readMetadata(model);
    updateMetadata(model, {
      imageSize: torch.imageSize ?? assumedSize({ ...spec, classes }),
      pretrained: { fresh: [], adapted: [] },
    });
    return model;
  } catch (error) {
    model.dispose();
    throw error;
  }
}
