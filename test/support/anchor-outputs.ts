import { detectionHead } from '../../src/heads/anchor/detection-head.js';
import { levelOf } from '../../src/heads/index.js';
import { Predictions } from '../../src/targets/host/decode.js';

/** Logits as an anchor head would have given them. */
export function anchorOutput({ logits, rows, columns, ...args }) {
  return new Predictions(levelOf(detectionHead(args)), logits, rows, columns);
}

/** One image's rows in YOLOv7's form: the decoded box, objectness, and the classes' own scores. */
export function officialRows(outputs, image) {
  return outputs.flatMap((output) =>
    output.positions(image).flatMap((position) => {
      const at = output.offsetOf(position);
      const scoreLogits = output.logits.subarray(at + 4, at + output.fields);
      return [...output.box(position), ...Array.from(scoreLogits, (logit) => 1 / (1 + Math.exp(-logit)))];
    }),
  );
}
