import * as tf from '@tensorflow/tfjs';
import { connect, convBnAct } from 'tfjs-detection-layers';
import { heads } from '../../src/heads/index.js';
import { addLayer } from '../../src/layers/wiring.js';
import { updateMetadata } from '../../src/models/metadata.js';

/** The forms of the decoupled head, as `headedDetector` takes them. */
export const FORMS = {
  'one-to-many': { bins: 4 },
  'both heads': { bins: 1, classBranch: 'separable', oneToOne: true },
  'one-to-one alone': { bins: 1, classBranch: 'separable', oneToOne: 'only' },
};

/** A small body under any kind of head, at strides 8 and 16. `middle` is a layer to put in it. */
export function headedDetector({ head = 'decoupled', classes = ['Red_one', 'blue one'], seed = 1, middle, ...spec }) {
  const image = tf.input({ shape: [null, null, 3] });
  const conv = (name, kernelSize, strides, x) =>
    connect(convBnAct({ name, filters: 16, kernelSize, strides, seed }), x);
  const stem = conv('stem', 5, 4, image);
  const fine = conv('fine', 5, 2, middle ? connect(middle, stem) : stem);
  const levels = [fine, conv('coarse', 3, 2, fine)].map((x, index) => ({
    name: `p${3 + index}_head`,
    seed: seed + index,
    stride: 8 << index,
    input: () => x,
  }));
  const outputs = heads[head].wire({ levels, classCount: classes.length, spec, add: addLayer });
  const model = tf.model({ inputs: image, outputs });
  updateMetadata(model, { classes });
  return model;
}
