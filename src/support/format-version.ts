export function checkFormatVersion(subject: string, version: number, newest: number): void {
  if (version > newest) {
    throw new Error(
      `${subject} has format version ${version}, and this release reads up to ${newest}: upgrade tfjs-detection-layers`,
    );
  }
}
