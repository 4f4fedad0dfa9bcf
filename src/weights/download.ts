import { joinBytes } from '../support/bytes.js';
import { FileError, messageOf } from '../support/errors.js';
import { checkFileSize } from './formats.js';

/** Stops as soon as a file is known to be over the limit. */
export async function download(url: URL, init?: RequestInit): Promise<Uint8Array> {
  const response = await fetch(url, init).catch((cause) => {
    throw new FileError(`${url.pathname} cannot be fetched: ${messageOf(cause.cause ?? cause)}`, { cause });
  });
  if (!response.ok || !response.body) throw new FileError(`${url.pathname} answered with status ${response.status}`);
  const reader = response.body.getReader();
  const chunks: Uint8Array[] = [];
  try {
    checkFileSize(Number(response.headers.get('content-length')));
    let size = 0;
    for (let part = await reader.read(); !part.done; part = await reader.read()) {
      checkFileSize((size += part.value.length));
      chunks.push(part.value);
    }
  } catch (error) {
    await reader.cancel().catch(() => {});
    throw error;
  }
  return joinBytes(chunks);
}
