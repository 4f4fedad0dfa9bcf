import type { HostTensor } from '../arrays.js';
import { TorchArchive } from './archive.js';
import { isModule, TorchModule } from './module.js';
import { attribute, entriesOf } from './pickle.js';
import { trainingSize } from './training-size.js';

export type StateDict = Map<string, HostTensor>;

/** A PyTorch model's tensors by their official names, and what else its file says. */
export interface TorchModel {
  tensors: StateDict;
  classes?: string[];
  /** The model and every module in it. A bare state dict has none. */
  modules?: TorchModule[];
  imageSize?: number;
}

/** In order of preference. The moving average is what the official code scores and releases. */
const MODEL_KEYS = ['ema', 'model', 'state_dict', 'model_state_dict'];

function classesOf(names: unknown): string[] | undefined {
  const list: unknown[] = Array.isArray(names)
    ? names
    : Array.from(entriesOf(names), (_, id) => entriesOf(names).get(id));
  const isName = (name: unknown): boolean => ['string', 'number', 'boolean'].includes(typeof name);
  return list.length > 0 && list.every(isName) ? list.map(String) : undefined;
}

/** Training on several GPUs, or compiled, wraps the model. */
function unwrapped(model: unknown): unknown {
  const inner = (outer: unknown, name: string): unknown => entriesOf(attribute(outer, '_modules')).get(name) ?? outer;
  return ['_orig_mod', 'module', '_orig_mod'].reduce(inner, model);
}

/** Reads a checkpoint, a whole pickled model or a state dict. It only parses. */
export function readTorchFile(bytes: Uint8Array): TorchModel {
  const archive = new TorchArchive(bytes);
  const { root } = archive;
  const model = unwrapped(MODEL_KEYS.map((key) => entriesOf(root).get(key)).find((value) => value != null) ?? root);

  const tensors: StateDict = new Map();
  const collect = (prefix: string, dict: unknown): void => {
    for (const [name, value] of entriesOf(dict)) {
      const tensor = typeof name === 'string' && archive.tensor(value);
      if (tensor) tensors.set(prefix + name, tensor);
    }
  };
  if (!isModule(model)) {
    collect('', model);
    return { tensors, classes: classesOf(entriesOf(root).get('names')), imageSize: trainingSize(archive, model, []) };
  }
  const modules = TorchModule.listOf(model);
  for (const { prefix, object } of modules) {
    for (const kind of ['_parameters', '_buffers']) collect(prefix, attribute(object, kind));
  }
  return {
    tensors,
    classes: classesOf(attribute(model, 'names')),
    modules,
    imageSize: trainingSize(
      archive,
      model,
      modules.map(({ object }) => object),
    ),
  };
}
