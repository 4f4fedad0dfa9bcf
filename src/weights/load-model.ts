import * as tf from '@tensorflow/tfjs';
import { messageOf } from '../support/errors.js';
import { joinBytes, NUMBER_TYPES } from './arrays.js';
import { fromArtifacts, fromModelJson } from './layers-model.js';
import { isZip } from './pytorch/archive.js';
import { readTorchFile } from './pytorch/checkpoint.js';
import { modelFromTorch } from './pytorch/to-model.js';
import { decodeSafetensors, isSafetensors } from './safetensors.js';
import { DESCRIPTION_KEY, MODEL_FILE } from './save-model.js';

/** A URL, `indexeddb://name`, a file's content, or the files that a user has picked. */
export type ModelSource = string | URL | Uint8Array | ArrayBuffer | Blob | readonly File[];

/** YOLOv7-x with its optimiser has 570 MB. */
const MAX_FILE_BYTES = 1.5e9;

export function checkFileSize(size: number): void {
  if (size > MAX_FILE_BYTES) throw new Error(`it has ${size} bytes, and the limit is ${MAX_FILE_BYTES}`);
}

function fromSafetensors(bytes: Uint8Array): tf.LayersModel | Promise<tf.LayersModel> {
  const { tensors, metadata } = decodeSafetensors(bytes);
  if (!metadata[DESCRIPTION_KEY]) return modelFromTorch({ tensors });
  return fromArtifacts({
    ...JSON.parse(metadata[DESCRIPTION_KEY]),
    weightSpecs: [...tensors].map(([name, { shape }]) => ({ name, shape, dtype: 'float32' })),
    weightData: joinBytes([...tensors.values()].map(({ values }) => NUMBER_TYPES.F32.encode(values))).buffer,
  });
}

/** Tells a file's format by its content. */
export async function fromBytes(
  bytes: Uint8Array,
  readBeside: (name: string) => Promise<Uint8Array>,
): Promise<tf.LayersModel> {
  checkFileSize(bytes.length);
  if (isZip(bytes)) return modelFromTorch(readTorchFile(bytes));
  if (isSafetensors(bytes)) return fromSafetensors(bytes);
  const start = new TextDecoder().decode(bytes.subarray(0, 200)).trimStart();
  if (start.startsWith('{')) return fromModelJson(JSON.parse(new TextDecoder().decode(bytes)), readBeside);

  if (bytes.length === 0) throw new Error('it is empty');
  if (start.startsWith('version https://git-lfs'))
    throw new Error('it is a Git LFS pointer: fetch the real file with `git lfs pull`');
  if (start.startsWith('<')) throw new Error('it is a web page, which was sent in place of the model');
  if (bytes[0] === 0x80)
    throw new Error('it is a bare pickle, as PyTorch wrote before 1.6: save it again with a later one');
  throw new Error('it is no TensorFlow.js model, PyTorch checkpoint or safetensors file');
}

async function download(url: URL): Promise<Uint8Array> {
  const response = await fetch(url).catch((cause) => {
    throw new Error(`${url.pathname} cannot be fetched: ${messageOf(cause.cause ?? cause)}`, { cause });
  });
  if (!response.ok || !response.body) throw new Error(`${url.pathname} answered with status ${response.status}`);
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

async function fromUrl(address: string): Promise<tf.LayersModel> {
  const url = new URL(address, globalThis.location?.href);
  if (/^(indexeddb|localstorage):$/.test(url.protocol)) {
    const [store] = tf.io.getLoadHandlers(address);
    if (!store?.load) throw new Error('that storage exists only in a browser');
    return fromArtifacts(await store.load());
  }
  if (url.pathname.endsWith('/')) url.pathname += MODEL_FILE;
  return fromBytes(await download(url), (name) => {
    const beside = new URL(name, url);
    // The query may be a token that the weights need too. No other site gets to see it.
    if (beside.origin === url.origin) beside.search ||= url.search;
    return download(beside);
  });
}

async function bytesOf(content: Uint8Array | ArrayBuffer | Blob): Promise<Uint8Array> {
  if (!('size' in content)) return ArrayBuffer.isView(content) ? content : new Uint8Array(content);
  checkFileSize(content.size);
  return new Uint8Array(await content.arrayBuffer());
}

async function fromContent(content: Uint8Array | ArrayBuffer | Blob, others: readonly File[]): Promise<tf.LayersModel> {
  return fromBytes(await bytesOf(content), (name) => {
    const file = others.find((other) => other.name === name.split('/').at(-1));
    if (!file) throw new Error(`its weights are in ${name}, which must be given with it`);
    return bytesOf(file);
  });
}

export async function naming(name: string, loading: Promise<tf.LayersModel>): Promise<tf.LayersModel> {
  try {
    return await loading;
  } catch (cause) {
    // These come from a parser that has met a structure it did not expect.
    const isMalformed = [TypeError, SyntaxError, RangeError].some((kind) => cause instanceof kind);
    const reason = `${isMalformed ? 'it is damaged: ' : ''}${messageOf(cause).slice(0, 1000)}` || 'it is damaged';
    throw new Error(`${name}: cannot be loaded (${reason}).`, { cause });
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
  if (!main) throw new Error('loadModel: give one file, or a model.json with its weights files.');
  return naming('name' in main ? String(main.name) : 'The model file', fromContent(main, files));
}
