// A pickled `torch.nn.Module`, as data.
import type { Activation } from '../../graph/primitives/activations.js';
import { FileError } from '../../support/errors.js';
import { attribute, entriesOf, type PythonObject } from './pickle.js';

const MAX_MODULES = 20_000;
const MAX_KEY_LENGTH = 500;

export const ACTIVATION_CLASSES = new Map<string, Activation>([
  ['SiLU', 'silu'],
  ['LeakyReLU', 'leakyRelu'],
  ['ReLU', 'relu'],
  ['ReLU6', 'relu6'],
  ['Hardswish', 'hardSwish'],
]);

export const isModule = (value: unknown): value is PythonObject => attribute(value, '_modules') !== undefined;

export class TorchModule {
  readonly children = new Map<string, TorchModule>();

  private constructor(
    readonly object: PythonObject,
    /** What its tensors' names start with, such as `model.2.cv1.`. */
    readonly prefix: string,
  ) {}

  /** Every module in a model, that one first. */
  static listOf(model: PythonObject): TorchModule[] {
    const modules = [new TorchModule(model, '')];
    for (const { object, prefix, children } of modules) {
      if (modules.length > MAX_MODULES || prefix.length > MAX_KEY_LENGTH)
        throw new FileError('its modules contain each other');
      for (const [name, child] of entriesOf(attribute(object, '_modules'))) {
        if (typeof name !== 'string' || !isModule(child)) continue;
        modules.push(new TorchModule(child, `${prefix}${name}.`));
        children.set(name, modules.at(-1)!);
      }
    }
    return modules;
  }

  /** The name of its class, without that of the Python module. A LeakyReLU with another slope than ours states it. */
  get kind(): string {
    const slope = this.get('negative_slope');
    return this.object.type.split('.').at(-1) + (typeof slope === 'number' && slope !== 0.1 ? `(${slope})` : '');
  }

  /** The children of a `Sequential` or a `ModuleList`. */
  get items(): TorchModule[] {
    return [...this.children.values()];
  }

  get(name: string): unknown {
    return attribute(this.object, name);
  }

  /** An attribute such as `stride`, which is a number or one for each side. */
  side(name: string): number {
    const [first, ...rest] = [this.get(name)].flat();
    if (typeof first !== 'number' || rest.some((other) => other !== first))
      throw this.error(`has the ${name} ${this.get(name)}, and needs one number`);
    return first;
  }

  /** The module at a path such as `m.0.cv1`, if there is one. */
  find(path: string): TorchModule | undefined {
    return path.split('.').reduce<TorchModule | undefined>((module, name) => module?.children.get(name), this);
  }

  at(path: string): TorchModule {
    const found = this.find(path);
    if (!found) throw this.error(`lacks ${path}`);
    return found;
  }

  error(problem: string): FileError {
    return new FileError(`its ${this.kind} at ${this.prefix.slice(0, -1) || 'the top'} ${problem}`);
  }
}
