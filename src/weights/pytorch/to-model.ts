import type * as tf from '@tensorflow/tfjs';
import { FOLDED_VARIANCE } from '../../layers/scope.js';
import { createModel } from '../../models/create-model.js';
import { isKernel, type WeightAxis, type WeightEntry } from '../../models/manifest.js';
import { updateMetadata } from '../../models/metadata.js';
import { FileError } from '../../support/errors.js';
import { transpose } from '../../support/strided.js';
import type { HostTensor } from '../arrays.js';
import { recordFolded } from '../folded-norms.js';
import { checkFinite, valueCount, type WeightValues, writeValues } from '../model-weights.js';
import type { StateDict, TorchModel } from './checkpoint.js';
import { inferSpec } from './infer-spec.js';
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
const NOT_WEIGHTS = /\.(num_batches_tracked|anchors|anchor_grid|total_ops|total_params)$/;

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

function valuesFor(names: Map<WeightEntry, string>, tensors: StateDict): WeightValues {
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
    throw new FileError(`it has ${unused.size} weights that YOLOv7 has not, such as ${[...unused][0]}`);
  return checkFinite(values, (name) => `its values for ${name} are not finite`);
}

/** Builds the detector that a PyTorch model's tensors belong to, and fills it. */
export function modelFromTorch(torch: TorchModel): tf.LayersModel {
  // Training on several GPUs, or compiled, wraps the model.
  const tensors = new Map(
    [...torch.tensors].map(([name, tensor]) => [name.replace(/^(module\.|_orig_mod\.)+/, ''), tensor]),
  );
  const spec = inferSpec({ ...torch, tensors });
  const model = createModel(spec);
  try {
    const names = officialNames(model);
    writeValues(valuesFor(names, tensors));
    const absent = new Set([...names].flatMap(([{ weight }, name]) => (tensors.has(name) ? [] : weight)));
    recordFolded(model, ({ variance }) => absent.has(variance));
    updateMetadata(model, { imageSize: torch.imageSize ?? assumedSize(spec), pretrained: { fresh: [], adapted: [] } });
    return model;
  } catch (error) {
    model.dispose();
    throw error;
  }
}
