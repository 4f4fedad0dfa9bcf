import { open } from 'node:fs/promises';
import { onTestFinished, vi } from 'vitest';

/** Lets `room` more files be written, and then none, until the function that it gives is called. */
export async function fillDiskAfter(room) {
  const handle = await open(new URL(import.meta.url));
  await handle.close();
  const sync = vi.spyOn(Object.getPrototypeOf(handle), 'sync').mockImplementation(async () => {
    if (room-- <= 0) throw Object.assign(new Error('ENOSPC: no space left on device'), { code: 'ENOSPC' });
  });
  onTestFinished(() => sync.mockRestore());
  return () => sync.mockRestore();
}
