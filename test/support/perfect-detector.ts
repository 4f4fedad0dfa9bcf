import * as tf from '@tensorflow/tfjs';
import { connect, detectionHead } from 'tfjs-detection-layers';

const STRIDE = 4;
const ANCHOR = 200;
const logit = (share) => Math.log(share / (1 - share));

/** A black photo with a red rectangle for each box, whose corners are whole pixels. */
export function photoOf(width, height, boxes) {
  const data = new Uint8Array(width * height * 3);
  for (const [left, top, right, bottom] of boxes)
    for (let y = top; y < bottom; y++) for (let x = left; x < right; x++) data[(y * width + x) * 3] = 255;
  return { width, height, data };
}

export function sampleOf(width, height, boxes) {
  const image = photoOf(width, height, boxes);
  return { width, height, objects: boxes.map((box) => ({ box, classId: 0 })), readPixels: () => image };
}

/** `columns` × `rows` squares. */
export const squares = (columns, rows, pitch, side, start = 3) =>
  Array.from({ length: columns * rows }, (_, index) => {
    const [left, top] = [index % columns, Math.floor(index / columns)].map((cell) => start + cell * pitch);
    return [left, top, left + side, top + side];
  });

/** Where a run of pixels starts and ends, to a fraction of a pixel, from how much of each is covered. */
function ends(first, last, coverAt) {
  const covers = Array.from({ length: last - first + 1 }, (_, offset) => coverAt(first + offset));
  const full = Math.max(...covers);
  const middle = covers.indexOf(full);
  const length = (part) => part.reduce((total, cover) => total + cover / full, 0);
  return [first + middle - length(covers.slice(0, middle)), first + middle + length(covers.slice(middle))];
}

function findRectangles(pixels, width, height) {
  const redAt = (x, y) => (x < width && y < height ? pixels[(y * width + x) * 3] - pixels[(y * width + x) * 3 + 1] : 0);
  const seen = new Uint8Array(width * height);
  const boxes = [];
  for (let start = 0; start < seen.length; start++) {
    const bounds = [width, height, -1, -1];
    let peak = { red: 0 };
    for (const stack = [[start % width, Math.floor(start / width)]]; stack.length > 0;) {
      const [x, y] = stack.pop();
      if (x < 0 || y < 0 || !(redAt(x, y) > 0) || seen[y * width + x]) continue;
      seen[y * width + x] = 1;
      [x, y, x, y].forEach((at, side) => (bounds[side] = (side < 2 ? Math.min : Math.max)(bounds[side], at)));
      if (redAt(x, y) > peak.red) peak = { red: redAt(x, y), x, y };
      stack.push([x - 1, y], [x + 1, y], [x, y - 1], [x, y + 1]);
    }
    if (peak.red === 0) continue;
    const [left, right] = ends(bounds[0], bounds[2], (x) => redAt(x, peak.y));
    const [top, bottom] = ends(bounds[1], bounds[3], (y) => redAt(peak.x, y));
    boxes.push([left, top, right, bottom]);
  }
  return boxes;
}

/** Measures the red rectangles in the frame that it is given, and writes them as a head's logits. */
class Measure extends tf.layers.Layer {
  static className = 'Measure';

  computeOutputShape([batch, height, width]) {
    return [batch, height && height / STRIDE, width && width / STRIDE, 6];
  }

  call(inputs) {
    const [images] = [inputs].flat();
    const [batch, height, width] = images.shape;
    const shape = this.computeOutputShape(images.shape);
    const logits = tf.buffer(shape);
    logits.values.fill(-20);
    const pixels = images.dataSync();
    for (let image = 0; image < batch; image++) {
      for (const [left, top, right, bottom] of findRectangles(
        pixels.subarray(image * width * height * 3),
        width,
        height,
      )) {
        const centre = [(left + right) / 2 / STRIDE, (top + bottom) / 2 / STRIDE];
        const offsets = centre.map((cells) => logit(((cells % 1) + 0.5) / 2));
        const sizes = [right - left, bottom - top].map((side) => logit(Math.sqrt(side / ANCHOR) / 2));
        const [column, row] = centre.map(Math.floor);
        [...offsets, ...sizes, 8, 8].forEach((value, field) => logits.set(value, image, row, column, field));
      }
    }
    return logits.toTensor();
  }
}

/** A one-class detector that is exact in the frame, so any error in its results is the library's. */
export function perfectDetector() {
  const image = tf.input({ shape: [null, null, 3] });
  const head = detectionHead({ classes: 1, stride: STRIDE, anchors: [[ANCHOR, ANCHOR]] });
  const model = tf.model({ inputs: image, outputs: connect(head, new Measure({}).apply(image)) });
  for (const weight of head.weights) {
    const { name, shape } = weight;
    const values = () => (name.includes('multiply') ? tf.ones(shape) : tf.zeros(shape));
    tf.tidy(() => void weight.write(name.includes('kernel') ? tf.reshape(tf.eye(6), shape) : values()));
  }
  return model;
}
