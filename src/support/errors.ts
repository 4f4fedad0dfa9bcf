export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** Explains why an optional peer dependency did not load: usually because it is not installed. */
export function peerError(purpose: string, packageName: string, cause: unknown): Error {
  const reason = messageOf(cause).split('\n')[0];
  return new Error(
    `${purpose} needs ${packageName}, which did not load (${reason}). Install it with: npm install ${packageName}`,
    { cause },
  );
}
