import { decoupledHead } from 'tfjs-detection-layers';
import { levelOf } from '../../src/heads/index.js';
import { Random } from '../../src/support/random.js';
import { Predictions } from '../../src/targets/host/decode.js';

/** One level's logits, as the head's loss gets them. `args` are the layer's. */
export const decoupledOutput = ({ data, shape: [, rows, columns] }, args) =>
  new Predictions(levelOf(decoupledHead(args)), data, rows, columns);

/** Three levels of random logits for a square image. */
export function randomOutputs({ side, seed, batch = 1, classes = 2, bins = 16, ...args }) {
  const random = new Random(seed);
  return [8, 16, 32].map((stride) => {
    const shape = [batch, side / stride, side / stride, 4 * bins + classes];
    // The boxes are a few cells wide, so that they overlap the labels.
    const logit = (field) => random.normal(bins === 1 ? 1 : field < 4 * bins ? -(field % bins) / 2 : -2, 1);
    const data = Float32Array.from({ length: shape.reduce((a, b) => a * b) }, (_, at) => logit(at % shape[3]));
    return decoupledOutput({ data, shape }, { stride, classes, bins, ...args });
  });
}
