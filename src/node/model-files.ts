import { createHash, randomUUID } from 'node:crypto';
import { mkdir, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { registerLayers } from '../layers/register.js';
import { metadataIn, updateMetadata } from '../models/metadata.js';
import { messageOf } from '../support/errors.js';
import { product, sum } from '../support/numbers.js';

const MODEL_FILE = 'model.json';
const OUR_WEIGHTS_FILE = /^weights-[0-9a-f]{16}\.bin$/;

async function writeAtomically(path: string, content: string | Uint8Array): Promise<void> {
  const temporary = `${path}.${randomUUID()}.tmp`;
  try {
    await writeFile(temporary, content, { flush: true });
    await rename(temporary, path);
  } finally {
    await rm(temporary, { force: true });
  }
}

/**
 * Saves a standard TensorFlow.js layers model in `folder`, in place of any that is there. The weights file is
 * named after its content and `model.json` is replaced last, so a save that is cut short leaves the old model whole.
 */
export async function saveModel(model: tf.LayersModel, folder: string): Promise<void> {
  updateMetadata(model, {});
  await mkdir(folder, { recursive: true });
  await model.save({
    async save(artifacts) {
      const { weightData, weightSpecs = [], ...description } = artifacts;
      const bytes = new Uint8Array(tf.io.CompositeArrayBuffer.join(weightData));
      const weightsFile = `weights-${createHash('sha256').update(bytes).digest('hex').slice(0, 16)}.bin`;
      const weightsManifest = [{ paths: [weightsFile], weights: weightSpecs }];
      await writeAtomically(join(folder, weightsFile), bytes);
      await writeAtomically(join(folder, MODEL_FILE), JSON.stringify({ ...description, weightsManifest }));
      for (const name of await readdir(folder)) {
        if (OUR_WEIGHTS_FILE.test(name) && name !== weightsFile) await rm(join(folder, name));
      }
      return { modelArtifactsInfo: tf.io.getModelArtifactsInfoForJSON(artifacts) };
    },
  });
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
