import { readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { registerLayers } from '../layers/register.js';
import { metadataIn } from '../models/metadata.js';
import { messageOf } from '../support/errors.js';
import { product, sum } from '../support/numbers.js';
import { MODEL_FILE, saveToFolder } from '../weights/save-model.js';
import { DiskFolder } from './disk-folder.js';

/** Saves a standard TensorFlow.js layers model in `folder`. A save that is cut short leaves any earlier model whole. */
export function saveModel(model: tf.LayersModel, folder: string): Promise<void> {
  return saveToFolder(model, new DiskFolder(folder));
}

function byteLength({ shape, dtype, quantization }: tf.io.WeightsManifestEntry): number {
  const sizes: Record<string, number | undefined> = { bool: 1, uint8: 1, uint16: 2, float16: 2 };
  return product(shape) * (sizes[quantization?.dtype ?? dtype] ?? 4);
}

async function readWeights(
  folder: string,
  { paths, weights }: tf.io.WeightsManifestConfig[number],
): Promise<ArrayBuffer> {
  const bytes = Buffer.concat(await Promise.all(paths.map((path) => readFile(join(folder, path)))));
  const expected = sum(weights.map(byteLength));
  if (bytes.length !== expected)
    throw new Error(`${paths.join(', ')} should hold ${expected} bytes, but holds ${bytes.length}`);
  return new Uint8Array(bytes).buffer;
}

/** Loads a saved model, given its folder or its `model.json`. */
export async function loadModel(path: string): Promise<tf.LayersModel> {
  registerLayers();
  const file = path.endsWith('.json') ? path : join(path, MODEL_FILE);
  try {
    const json = JSON.parse(new TextDecoder().decode(await readFile(file))) as tf.io.ModelJSON;
    metadataIn(json.userDefinedMetadata);
    // Without this check, the model would load with random weights.
    if (!json.weightsManifest) throw new Error('it lists no weights');
    const artifacts = await tf.io.getModelArtifactsForJSON(json, async (manifest) => [
      tf.io.getWeightSpecs(manifest),
      await Promise.all(manifest.map((group) => readWeights(dirname(file), group))),
    ]);
    return await tf.loadLayersModel(tf.io.fromMemory(artifacts));
  } catch (cause) {
    throw new Error(`${file}: cannot be loaded (${messageOf(cause)}).`, { cause });
  }
}
