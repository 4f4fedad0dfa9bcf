/** What the browser-safe code can use of Node. Importing the `/node` entry point provides it. */
export interface Host {
  /** Calls `use` with a folder that holds one file, and deletes the folder afterwards. */
  withTemporaryFile<T>(name: string, content: Uint8Array, use: (folder: string) => T): T;
}

// On globalThis, so that the ESM and CommonJS builds share it.
const KEY = Symbol.for('tfjs-detection-layers.host');
const slot = globalThis as { [KEY]?: Host };

export const currentHost = (): Host | undefined => slot[KEY];

export function installHost(host: Host): void {
  slot[KEY] = host;
}
