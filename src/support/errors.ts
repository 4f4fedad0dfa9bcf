/** Where in a user's files a fault lies. */
export interface ErrorPlace {
  /** A path or a URL. */
  file?: string;
  /** Counts from 1. */
  line?: number;
  /** The error that revealed it. */
  cause?: unknown;
}

/** The base of every error that this library throws on purpose. */
export abstract class DetectionError extends Error {
  /**
   * Identifies a class in both the ESM and the CommonJS build. It starts with that of the class's parent.
   * @internal
   */
  static readonly kind: string = 'tfjs-detection-layers';

  /** The file at fault, if there is one. */
  readonly file?: string;
  /** Its line, from 1, if that is known. */
  readonly line?: number;

  constructor(message: string, { file, line, ...options }: ErrorPlace = {}) {
    super(message, options);
    this.file = file;
    this.line = line;
  }

  /**
   * Makes `instanceof` hold in a program that has loaded both builds.
   * @internal
   */
  static override [Symbol.hasInstance](value: unknown): boolean {
    if (!Object.hasOwn(this, 'kind')) return super[Symbol.hasInstance](value);
    return String(Object(value).constructor?.kind).startsWith(this.kind);
  }
}

/** A call was given an option, a model or a shape that it cannot take. */
export class OptionError extends DetectionError {
  /** @internal */
  static override readonly kind: string = 'tfjs-detection-layers/option';
  override readonly name = 'OptionError';
}

/** Labels, pictures or weights are not valid, or training made them so. */
export class DataError extends DetectionError {
  /** @internal */
  static override readonly kind: string = 'tfjs-detection-layers/data';
  override readonly name = 'DataError';
  /** Each fault, if this error lists those of a dataset. `file` and `line` are then the first one's. */
  errors: readonly DetectionError[] = [];
}

/** A file or folder cannot be read or written, is damaged, or holds other work. */
export class FileError extends DetectionError {
  /** @internal */
  static override readonly kind: string = 'tfjs-detection-layers/file';
  override readonly name = 'FileError';
}

/** A folder cannot be written, as when the disk is full. A study stops for this, since every job would fail alike. */
export class StorageError extends FileError {
  static override readonly kind: string = 'tfjs-detection-layers/file/storage';
}

/** A backend, a device or an optional package is missing, or has failed. */
export class BackendError extends DetectionError {
  /** @internal */
  static override readonly kind: string = 'tfjs-detection-layers/backend';
  override readonly name = 'BackendError';
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** Explains why an optional peer dependency did not load: usually because it is not installed. */
export function peerError(purpose: string, packageName: string, cause: unknown): BackendError {
  const reason = messageOf(cause).split('\n')[0];
  return new BackendError(
    `${purpose} needs ${packageName}, which did not load (${reason}). Install it with: npm install ${packageName}`,
    { cause },
  );
}

/** Gives an error of Node's file functions our class. Others pass as they are. */
export function asFileError(error: unknown): unknown {
  const { syscall, path } = Object(error);
  return syscall ? new FileError(messageOf(error), { file: path, cause: error }) : error;
}

/** An error's class and place as plain data, for another thread or a file. */
export interface ErrorFields extends Omit<ErrorPlace, 'cause'> {
  name: keyof typeof CLASSES;
}

const CLASSES = { BackendError, DataError, FileError, OptionError };

/** Undefined for an error that is not ours. */
export function fieldsOf(error: unknown): ErrorFields | undefined {
  const [name] = Object.entries(CLASSES).find(([, ErrorClass]) => error instanceof ErrorClass) ?? [];
  const { file, line } = Object(error);
  return name ? { name: name as ErrorFields['name'], file, line } : undefined;
}

export function errorWith({ name, ...place }: ErrorFields & ErrorPlace, message: string): DetectionError {
  return new CLASSES[name](message, place);
}

export function checkFormatVersion(subject: string, version: number, newest: number): void {
  if (version > newest) {
    throw new FileError(
      `${subject} has format version ${version}, and this release reads up to ${newest}: upgrade tfjs-detection-layers`,
    );
  }
}
