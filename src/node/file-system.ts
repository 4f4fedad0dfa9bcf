import { randomUUID } from 'node:crypto';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { asFileError } from '../support/errors.js';

/** How long a rename is tried again while a virus scanner or a viewer holds the file open, as they do on Windows. */
const RETRY_MS = 30_000;

export async function rename(from: string, to: string): Promise<void> {
  // It is an ES module, which the CommonJS build can only load this way.
  const { default: stubborn } = await import('stubborn-fs');
  await stubborn.retry.rename({ timeout: RETRY_MS })(from, to);
}

export const temporaryPath = (folder: string): string => join(folder, `.${randomUUID()}.tmp`);

/** Deletes what nobody will read, so a failure does not matter. */
export const discard = (path: string): Promise<void> =>
  rm(path, { recursive: true, force: true, maxRetries: 3 }).catch(() => {});

export const ignoring =
  (...codes: string[]) =>
  (error: NodeJS.ErrnoException): undefined => {
    if (!codes.includes(error.code!)) throw error;
  };

export function rethrowAsFileError(error: unknown): never {
  throw asFileError(error);
}
