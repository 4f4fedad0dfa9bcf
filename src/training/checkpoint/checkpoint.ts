// A checkpoint is one safetensors file. Its tensors are named <slot>/<layer's position>/<weight's path>, and its
// metadata hold the rest as JSON.
import type * as tf from '@tensorflow/tfjs';
import CRC32 from 'crc-32';
import type { Anchors } from '../../heads/anchor/detection-head.js';
import { leafLayers } from '../../models/walk.js';
import { bytesOf } from '../../support/bytes.js';
import { checkFormatVersion } from '../../support/format-version.js';
import type { HostTensor } from '../../weights/arrays.js';
import { pathInLayer, type WeightValues } from '../../weights/model-weights.js';
import { decodeSafetensors, encodeSafetensors, tensorBytes } from '../../weights/safetensors.js';
import type { Progress } from '../loop/reports.js';
import type { RunIdentity } from './identity.js';

/** Format 2 added the checksum, the slot `last`, and the identity's graph and pictures. */
const FORMAT_VERSION = 2;
const KEY = 'tfjsDetectionLayersCheckpoint';

export interface RunRecord {
  identity: RunIdentity;
  progress: Progress;
  anchors: Anchors[];
  warnings: string[];
}

export interface Checkpoint extends RunRecord {
  has(slot: string): boolean;
  /** One slot's values for some of the model's weights. */
  values(slot: string, weights: readonly tf.LayerVariable[]): WeightValues;
}

/** By position, since the names that TensorFlow.js generates depend on what else a process has built. */
export function keysOf(model: tf.LayersModel): Map<tf.LayerVariable, string> {
  return new Map(
    leafLayers(model).flatMap((layer, index) =>
      layer.weights.map((weight) => [weight, `${index}/${pathInLayer(layer, weight)}`] as const),
    ),
  );
}

export function encodeCheckpoint(
  model: tf.LayersModel,
  record: RunRecord,
  slots: Record<string, WeightValues>,
): Uint8Array[] {
  const keys = keysOf(model);
  const tensors = Object.entries(slots).flatMap(([slot, weights]) =>
    [...weights].map(([weight, values]): [string, HostTensor] => [
      `${slot}/${keys.get(weight)}`,
      { shape: weight.shape as number[], values },
    ]),
  );
  const checksum = tensors.reduce((soFar, [, { values }]) => CRC32.buf(bytesOf(values), soFar), 0);
  const metadata = { [KEY]: JSON.stringify({ ...record, formatVersion: FORMAT_VERSION, checksum }) };
  return encodeSafetensors({ tensors: new Map(tensors), metadata });
}

export function decodeCheckpoint(model: tf.LayersModel, bytes: Uint8Array): Checkpoint {
  const { tensors, metadata } = decodeSafetensors(bytes);
  if (!metadata[KEY]) throw new Error('it is not a training checkpoint');
  const { formatVersion, checksum, ...record } = JSON.parse(metadata[KEY]);
  checkFormatVersion('the checkpoint', formatVersion, FORMAT_VERSION);
  if (formatVersion > 1 && checksum !== CRC32.buf(tensorBytes(bytes)))
    throw new Error('its checksum differs from the one that was saved, so it is damaged');

  const keys = keysOf(model);
  const valuesOf = (slot: string, weight: tf.LayerVariable): Float32Array => {
    const tensor = tensors.get(`${slot}/${keys.get(weight)}`);
    if (String(tensor?.shape) !== String(weight.shape))
      throw new Error(`train: the checkpoint has no "${slot}" for ${weight.originalName} of shape [${weight.shape}].`);
    return tensor!.values;
  };
  return {
    ...(record as RunRecord),
    has: (slot) => [...tensors.keys()].some((name) => name.startsWith(`${slot}/`)),
    values: (slot, weights) => new Map(weights.map((weight) => [weight, valuesOf(slot, weight)])),
  };
}
