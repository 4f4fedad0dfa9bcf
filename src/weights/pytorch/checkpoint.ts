import type { Activation } from '../../graph/primitives/activations.js';
import { FileError } from '../../support/errors.js';
import type { HostTensor } from '../arrays.js';
import { TorchArchive } from './archive.js';
import { attribute, entriesOf, type PythonObject } from './pickle.js';
import { trainingSize } from './training-size.js';

export type StateDict = Map<string, HostTensor>;

/** A PyTorch model's tensors by their official names, and what else its file says. */
export interface TorchModel {
  tensors: StateDict;
  classes?: string[];
  activation?: Activation;
  imageSize?: number;
}

const MAX_MODULES = 20_000;
const MAX_KEY_LENGTH = 500;
/** In order of preference. The moving average is what the official code scores and releases. */
const MODEL_KEYS = ['ema', 'model', 'state_dict', 'model_state_dict'];

const ACTIVATIONS = new Map<string, Activation>([
  ['SiLU', 'silu'],
  ['LeakyReLU', 'leakyRelu'],
  ['ReLU', 'relu'],
  ['ReLU6', 'relu6'],
  ['Hardswish', 'hardSwish'],
]);

const isModule = (value: unknown): value is PythonObject => attribute(value, '_modules') !== undefined;

const namedEntries = (dict: unknown): [string, unknown][] =>
  [...entriesOf(dict)].filter((entry): entry is [string, unknown] => typeof entry[0] === 'string');

/** Every module in a model, with the prefix of its tensors' names. */
function modulesOf(model: PythonObject): [string, PythonObject][] {
  const modules: [string, PythonObject][] = [['', model]];
  for (const [prefix, module] of modules) {
    if (modules.length > MAX_MODULES || prefix.length > MAX_KEY_LENGTH)
      throw new FileError('its modules contain each other');
    for (const [name, child] of namedEntries(attribute(module, '_modules')))
      if (isModule(child)) modules.push([`${prefix}${name}.`, child]);
  }
  return modules;
}

/** Weights do not show the activation, and tiny is also published with SiLU. */
function activationOf(modules: [string, PythonObject][]): Activation | undefined {
  const names = modules
    .filter(([prefix]) => /^model\.\d+\.act\.$/.test(prefix))
    .map(([, module]) => {
      const slope = attribute(module, 'negative_slope');
      return module.type.split('.').at(-1) + (typeof slope === 'number' && slope !== 0.1 ? `(${slope})` : '');
    });
  const kinds = [...new Set(names)];
  if (kinds.length > 1 || !kinds.every((name) => ACTIVATIONS.has(name)))
    throw new FileError(
      `it uses the activation ${kinds.join(' and ')}, and needs just one of ${[...ACTIVATIONS.keys()].join(', ')}`,
    );
  return ACTIVATIONS.get(kinds[0]);
}

function classesOf(names: unknown): string[] | undefined {
  const list: unknown[] = Array.isArray(names)
    ? names
    : Array.from(entriesOf(names), (_, id) => entriesOf(names).get(id));
  const isName = (name: unknown): boolean => ['string', 'number', 'boolean'].includes(typeof name);
  return list.length > 0 && list.every(isName) ? list.map(String) : undefined;
}

/** Reads a checkpoint, a whole pickled model or a state dict. It only parses. */
export function readTorchFile(bytes: Uint8Array): TorchModel {
  const archive = new TorchArchive(bytes);
  const { root } = archive;
  const model = MODEL_KEYS.map((key) => entriesOf(root).get(key)).find((value) => value != null) ?? root;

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
  const modules = modulesOf(model);
  for (const [prefix, module] of modules) {
    for (const kind of ['_parameters', '_buffers']) collect(prefix, attribute(module, kind));
  }
  return {
    tensors,
    classes: classesOf(attribute(model, 'names')),
    activation: activationOf(modules),
    imageSize: trainingSize(
      archive,
      model,
      modules.map(([, module]) => module),
    ),
  };
}
