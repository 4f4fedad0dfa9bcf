import { FileError } from './errors.js';
export function checkFormatVersion(subject: string, version: number, newest: number): void {
  if (version > newest) {
    throw new FileError(
      `${subject} has format version ${version}, and this release reads up to ${newest}: upgrade tfjs-detection-layers`,
    );
  }
}
