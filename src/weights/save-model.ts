import * as tf from '@tensorflow/tfjs';
import { updateMetadata } from '../models/metadata.js';
import { sha256 } from '../support/digest.js';
import type { Folder } from '../support/host.js';

export const MODEL_FILE = 'model.json';
const OUR_WEIGHTS_FILE = /^weights-[0-9a-f]{16}\.bin$/;

/**
 * Saves a standard TensorFlow.js layers model in `folder`, in place of any that is there. The weights file is
 * named after its content and `model.json` is replaced last, so a save that is cut short leaves the old model whole.
 */
export async function saveToFolder(model: tf.LayersModel, folder: Folder): Promise<void> {
  updateMetadata(model, {});
  await model.save({
    async save(artifacts) {
      const { weightData, weightSpecs = [], ...description } = artifacts;
      const bytes = new Uint8Array(tf.io.CompositeArrayBuffer.join(weightData));
      const weightsFile = `weights-${(await sha256(bytes)).slice(0, 16)}.bin`;
      const weightsManifest = [{ paths: [weightsFile], weights: weightSpecs }];
      await folder.write(weightsFile, bytes);
      await folder.write(MODEL_FILE, JSON.stringify({ ...description, weightsManifest }));
      for (const name of await folder.list()) {
        if (OUR_WEIGHTS_FILE.test(name) && name !== weightsFile) await folder.remove(name);
      }
      return { modelArtifactsInfo: tf.io.getModelArtifactsInfoForJSON(artifacts) };
    },
  });
}
