// What `torch.save` writes: a zip of one pickle, and a file of raw numbers for each storage that its tensors view.
import crc32 from 'crc-32';
import { strFromU8, unzipSync } from 'fflate';
import { FileError, messageOf } from '../../support/errors.js';
import { product, sum } from '../../support/numbers.js';
import { gather } from '../../support/strided.js';
import { type HostTensor, isCount, NUMBER_TYPES, type NumberType } from '../arrays.js';
import { nameOf, parsePickle, PERSISTENT, PythonObject } from './pickle.js';

const MAX_ENTRIES = 100_000;
const MAX_PICKLE_BYTES = 64 * 2 ** 20;
/** PyTorch does not compress. A tool that zipped the file again gains little on weights. */
const MAX_EXPANSION = 20;

const [DIRECTORY_ENTRY, DIRECTORY_END] = [0x02014b50, 0x06054b50];

const STORAGE_TYPES = new Map<string, NumberType>([
  ['torch.DoubleStorage', 'F64'],
  ['torch.FloatStorage', 'F32'],
  ['torch.HalfStorage', 'F16'],
  ['torch.BFloat16Storage', 'BF16'],
  ['torch.LongStorage', 'I64'],
  ['torch.IntStorage', 'I32'],
]);

export const isZip = (bytes: Uint8Array): boolean => bytes[0] === 0x50 && bytes[1] === 0x4b;

/** Every name starts with a folder that is called as the file once was. */
const withoutFolder = (name: string): string => name.slice(name.indexOf('/') + 1);

/** The checksum that a zip's central directory lists for each entry. fflate neither checks nor gives them. */
function listedChecksums(zip: Uint8Array): Map<string, number> {
  const view = new DataView(zip.buffer, zip.byteOffset, zip.length);
  const startsWith = (at: number, signature: number): boolean =>
    at + 4 <= zip.length && view.getUint32(at, true) === signature;
  const end = zip.findLastIndex((_, at) => startsWith(at, DIRECTORY_END));
  const checksums = new Map<string, number>();
  for (let at = view.getUint32(end + 16, true); startsWith(at, DIRECTORY_ENTRY);) {
    const [name, extra, comment] = [28, 30, 32].map((field) => view.getUint16(at + field, true));
    checksums.set(withoutFolder(strFromU8(zip.subarray(at + 46, at + 46 + name))), view.getInt32(at + 16, true));
    at += 46 + name + extra + comment;
  }
  return checksums;
}

function unzip(bytes: Uint8Array): Map<string, Uint8Array> {
  let [entries, total] = [0, 0];
  try {
    const files = unzipSync(bytes, {
      filter({ size, originalSize }) {
        total += Math.max(size, originalSize);
        if (++entries > MAX_ENTRIES || total > Math.min(2 ** 31, MAX_EXPANSION * bytes.length))
          throw new FileError('it unpacks to too much');
        return true;
      },
    });
    return new Map(Object.entries(files).map(([name, content]) => [withoutFolder(name), content]));
  } catch (cause) {
    throw new FileError(`it is truncated or damaged, as after a broken download: ${messageOf(cause)}`, { cause });
  }
}

export class TorchArchive {
  readonly root: unknown;
  private readonly files: Map<string, Uint8Array>;
  /** Those of the entries that have not been read yet. */
  private readonly checksums: Map<string, number>;
  /** Views may overlap, so the values that are read are counted against those that are stored. */
  private bytesLeft: number;

  constructor(bytes: Uint8Array) {
    this.files = unzip(bytes);
    this.checksums = listedChecksums(bytes);
    this.bytesLeft = 2 * sum([...this.files.values()].map(({ length }) => length));
    const pickle = this.files.get('data.pkl');
    if (!pickle) throw new FileError('it is a zip file, but no PyTorch checkpoint');
    if (this.files.has('constants.pkl'))
      throw new FileError('it is a TorchScript export: use the checkpoint that it was made from');
    if (new TextDecoder().decode(this.files.get('byteorder')) === 'big')
      throw new FileError('it was saved on a big-endian machine');
    if (pickle.length > MAX_PICKLE_BYTES)
      throw new FileError(`its pickle is over the limit of ${MAX_PICKLE_BYTES} bytes`);
    try {
      this.root = parsePickle(pickle);
    } catch (cause) {
      throw new FileError(`its pickle is damaged: ${messageOf(cause)}`, { cause });
    }
  }

  /** The tensor that a pickled value stands for, if it stands for one. */
  tensor(value: unknown): HostTensor | undefined {
    const isCall = (item: unknown, name: string): item is PythonObject =>
      item instanceof PythonObject && item.type.startsWith(name);
    const call = isCall(value, 'torch._utils._rebuild_parameter') ? value.args[0] : value;
    if (!isCall(call, 'torch._utils._rebuild_tensor')) return undefined;

    const [storage, offset, shape, strides] = call.args as [unknown, number, number[], number[]];
    const [, storageClass, key] = isCall(storage, PERSISTENT) ? storage.args : [];
    const type = NUMBER_TYPES[STORAGE_TYPES.get(nameOf(storageClass))!];
    const bytes = typeof key === 'string' ? this.checked(`data/${key}`) : undefined;
    const isShape = (list: unknown): boolean => Array.isArray(list) && list.length <= 8 && list.every(isCount);
    if (!type || !bytes || !isCount(offset) || !isShape(shape) || !isShape(strides) || shape.length !== strides.length)
      throw new FileError('a tensor in it is damaged, or of an unknown type');

    const span = product(shape) === 0 ? 0 : 1 + sum(shape.map((size, axis) => (size - 1) * strides[axis]));
    this.bytesLeft -= Math.max(span, product(shape)) * type.size;
    if ((offset + span) * type.size > bytes.length || this.bytesLeft < 0)
      throw new FileError('a tensor in it has too few values');
    const stored = type.decode(bytes.subarray(offset * type.size, (offset + span) * type.size));
    return { shape, values: gather(stored, shape, strides) };
  }

  private checked(name: string): Uint8Array | undefined {
    const [bytes, checksum] = [this.files.get(name), this.checksums.get(name)];
    this.checksums.delete(name);
    // PyTorch can be told to write 0 in place of checksums.
    if (bytes && checksum && crc32.buf(bytes) !== checksum)
      throw new FileError(`the checksum of ${name} in it differs from the one that was saved, so the file is damaged`);
    return bytes;
  }
}
