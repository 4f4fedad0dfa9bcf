import { BufferReader, Parser } from 'pickleparser';
import { FileError } from '../../support/errors.js';

/** About fifteen times what a YOLOv7-x checkpoint with its optimiser needs. It bounds time and memory. */
const MAX_INSTRUCTIONS = 4e6;

/** A note that the pickle asked for a class or a function. Nothing is looked up or run. */
export class PythonObject {
  state: unknown;
  readonly items = new Map<unknown, unknown>();

  constructor(
    readonly type: string,
    readonly args: unknown[],
  ) {}

  // The parser calls these three.
  __setstate__(state: unknown): void {
    this.state = state;
  }

  set(key: unknown, value: unknown): void {
    this.items.set(key, value);
  }

  push(): void {}
}

class BoundedReader extends BufferReader {
  private instructions = 0;

  override hasNext(): boolean {
    if (++this.instructions > MAX_INSTRUCTIONS) throw new FileError(`it has over ${MAX_INSTRUCTIONS} instructions`);
    return super.hasNext();
  }

  override skip(length: number): void {
    if (length < 0) throw new FileError('it has a negative length');
    super.skip(length);
  }
}

export const PERSISTENT = 'persistent id';

/** The dotted name of a class that the pickle mentions without calling it. */
export const nameOf = (value: unknown): string => String(Object(value).pythonName);

/** Dictionaries become Maps, tuples arrays, and all else a `PythonObject`. */
export function parsePickle(bytes: Uint8Array): unknown {
  const resolve = (module: string, name: string): ((...args: unknown[]) => PythonObject) => {
    if (typeof module !== 'string' || typeof name !== 'string') throw new FileError('a name is not text');
    const pythonName = `${module}.${name}`;
    // Not an arrow, since the parser may call it with `new`.
    function note(...args: unknown[]): PythonObject {
      return new PythonObject(pythonName, args);
    }
    return Object.assign(note, { pythonName });
  };
  const parser = new Parser({
    nameResolver: { resolve },
    persistentResolver: { resolve: (id) => new PythonObject(PERSISTENT, [id].flat()) },
    unpicklingTypeOfDictionary: 'Map',
  });
  return parser.read(new BoundedReader(bytes));
}

/** The entries of a dict or an OrderedDict, and none for anything else. */
export function entriesOf(value: unknown): Map<unknown, unknown> {
  if (value instanceof PythonObject) return value.items;
  return value instanceof Map ? value : new Map();
}

/** An attribute of an object, if it is one and has it. */
export const attribute = (object: unknown, name: string): unknown =>
  object instanceof PythonObject ? entriesOf(object.state).get(name) : undefined;
