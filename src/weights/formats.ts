import * as tf from '@tensorflow/tfjs';
import { bytesOf, joinBytes } from '../support/bytes.js';
import { FileError } from '../support/errors.js';
import { checkSafetensorsHash } from './integrity.js';
import { fromArtifacts, fromModelJson } from './layers-model.js';
import { isZip } from './pytorch/archive.js';
import { readTorchFile } from './pytorch/checkpoint.js';
import { modelFromTorch } from './pytorch/to-model.js';
import { decodeSafetensors, isSafetensors } from './safetensors.js';
import { DESCRIPTION_KEY } from './save-model.js';

/** YOLOv7-x with its optimiser has 570 MB. */
const MAX_FILE_BYTES = 1.5e9;

export function checkFileSize(size: number): void {
  if (size > MAX_FILE_BYTES) throw new FileError(`it has ${size} bytes, and the limit is ${MAX_FILE_BYTES}`);
}

async function fromSafetensors(bytes: Uint8Array): Promise<tf.LayersModel> {
  const { tensors, metadata } = decodeSafetensors(bytes);
  await checkSafetensorsHash(bytes, metadata);
  if (!metadata[DESCRIPTION_KEY]) return modelFromTorch({ tensors });
  return fromArtifacts({
    ...JSON.parse(metadata[DESCRIPTION_KEY]),
    weightSpecs: [...tensors].map(([name, { shape }]) => ({ name, shape, dtype: 'float32' })),
    weightData: joinBytes([...tensors.values()].map(({ values }) => bytesOf(values))).buffer,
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

  if (bytes.length === 0) throw new FileError('it is empty');
  if (start.startsWith('version https://git-lfs'))
    throw new FileError('it is a Git LFS pointer: fetch the real file with `git lfs pull`');
  if (start.startsWith('<')) throw new FileError('it is a web page, which was sent in place of the model');
  if (bytes[0] === 0x80)
    throw new FileError('it is a bare pickle, as PyTorch wrote before 1.6: save it again with a later one');
  throw new FileError('it is no TensorFlow.js model, PyTorch checkpoint or safetensors file');
}
