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
  /** The file at fault, if there is one. */
  readonly file?: string;
  /** Its line, from 1, if that is known. */
  readonly line?: number;

  constructor(message: string, { file, line, ...options }: ErrorPlace = {}) {
    super(message, options);
    this.file = file;
    this.line = line;
  }
}

/** A call was given an option, a model or a shape that it cannot take. */
export class OptionError extends DetectionError {
  override readonly name = 'OptionError';
}

/** Labels, pictures or weights are not valid, or training made them so. */
export class DataError extends DetectionError {
  override readonly name = 'DataError';
}

/** A file or folder cannot be read or written, is damaged, or holds other work. */
export class FileError extends DetectionError {
  override readonly name = 'FileError';
}

/** A backend, a device or an optional package is missing, or has failed. */
export class BackendError extends DetectionError {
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
