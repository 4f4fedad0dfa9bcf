import * as tf from '@tensorflow/tfjs';
import { BackendError, FileError, messageOf, OptionError } from '../support/errors.js';
import { download } from './download.js';
import { checkFileSize, fromBytes } from './formats.js';
import { fromStored } from './layers-model.js';
import { MODEL_FILE } from './save-model.js';

/** A URL, `indexeddb://name`, a file's content, or the files that a user has picked. */
export type ModelSource = string | URL | Uint8Array | ArrayBuffer | Blob | readonly File[];

const MAX_RETRIES = 10;

async function fromUrl(address: string): Promise<tf.LayersModel> {
  if (!globalThis.location && !/^\w{2,}:/.test(address))
    throw new FileError("it is no URL: for a path, import loadModel from 'tfjs-detection-layers/node'");
  const url = new URL(address, globalThis.location?.href);
  if (/^(indexeddb|localstorage):$/.test(url.protocol)) {
    const [store] = tf.io.getLoadHandlers(address);
    if (!store?.load) throw new FileError('that storage exists only in a browser');
    return fromStored(await store.load());
  }
  if (url.pathname.endsWith('/')) url.pathname += MODEL_FILE;
  return fromServer(url, await download(url));
}

/** A save deletes the old weights once it has replaced `model.json`, so a load that it overtakes starts again. */
async function fromServer(url: URL, content: Uint8Array, retries = MAX_RETRIES): Promise<tf.LayersModel> {
  let lacksWeights = false;
  const readBeside = (name: string): Promise<Uint8Array> => {
    const beside = new URL(name, url);
    // The query may be a token that the weights need too. No other site gets to see it.
    if (beside.origin === url.origin) beside.search ||= url.search;
    return download(beside).catch((error) => ((lacksWeights = true), Promise.reject(error)));
  };
  try {
    return await fromBytes(content, readBeside);
  } catch (error) {
    const latest = lacksWeights && retries > 0 ? await download(url, { cache: 'reload' }) : content;
    if (latest === content || tf.util.arraysEqual(latest, content)) throw error;
    return fromServer(url, latest, retries - 1);
  }
}

async function readContent(content: Uint8Array | ArrayBuffer | Blob): Promise<Uint8Array> {
  if (!('size' in content)) return ArrayBuffer.isView(content) ? content : new Uint8Array(content);
  checkFileSize(content.size);
  return new Uint8Array(await content.arrayBuffer());
}

async function fromContent(content: Uint8Array | ArrayBuffer | Blob, others: readonly File[]): Promise<tf.LayersModel> {
  return fromBytes(await readContent(content), (name) => {
    const file = others.find((other) => other.name === name.split('/').at(-1));
    if (!file) throw new FileError(`its weights are in ${name}, which must be given with it`);
    return readContent(file);
  });
}

/** Puts the file's name on whatever goes wrong. Bytes have no name. */
export async function naming(file: string | undefined, loading: Promise<tf.LayersModel>): Promise<tf.LayersModel> {
  try {
    return await loading;
  } catch (cause) {
    // These come from a parser that has met a structure it did not expect.
    const isMalformed = [TypeError, SyntaxError, RangeError].some((kind) => cause instanceof kind);
    const reason = `${isMalformed ? 'it is damaged: ' : ''}${messageOf(cause).slice(0, 1000)}` || 'it is damaged';
    const ErrorClass = cause instanceof BackendError ? BackendError : FileError;
    throw new ErrorClass(`${file ?? 'The model file'}: cannot be loaded (${reason}).`, { file, cause });
  }
}

/** Loads a saved model, a safetensors file, or a YOLOv7 `.pt` file. Nothing in a file is ever run. */
export async function loadModel(source: ModelSource): Promise<tf.LayersModel> {
  await tf.ready();
  // A query may hold a secret, so errors leave it out.
  if (typeof source === 'string' || source instanceof URL)
    return naming(String(source).split('?')[0], fromUrl(String(source)));
  const files: File[] = Array.isArray(source) ? source : [];
  const main = files.length > 1 ? files.find(({ name }) => /\.json$/i.test(name)) : [source].flat()[0];
  if (!main) throw new OptionError('loadModel: give one file, or a model.json with its weights files.');
  return naming('name' in main ? String(main.name) : undefined, fromContent(main, files));
}
