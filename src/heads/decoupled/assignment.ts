// Task-aligned assignment (Feng et al., 2021). A box visits only the points inside it, so the work is linear in the boxes.
import type { Box, LabelledBox } from '../../boxes/box.js';
import { groupBy } from '../../support/collections.js';
import { largest, sigmoid } from '../../support/numbers.js';
import type { Position, Predictions } from '../../targets/host/decode.js';
import { aspectAngle, clampedCompleteIou, SHAPE_VALUES } from '../ciou.js';

/** A point that is to predict a box. */
export interface Positive extends Position {
  level: number;
  target: LabelledBox;
  /** What its class's score should be, and its weight in the other terms. */
  score: number;
}

const EPSILON = 1e-9;

/** The square root of the score times the overlap to the sixth. */
function alignmentOf(logit: number, overlap: number): number {
  const cubed = overlap * overlap * overlap;
  return Math.sqrt(sigmoid(logit)) * cubed * cubed;
}

/** The cells of all levels in one image, numbered by level, row and column. */
class Points {
  readonly count: number;
  private readonly starts = [0];
  /** Each point's box as `clampedCompleteIou` takes it. Only those that some label contains are ever decoded. */
  private readonly shapes: Float64Array;
  private readonly isDecoded: Uint8Array;
  private readonly strides: number[];

  constructor(
    private readonly outputs: readonly Predictions[],
    private readonly image: number,
  ) {
    for (const { rows, columns } of outputs) this.starts.push(this.starts.at(-1)! + rows * columns);
    this.count = this.starts.at(-1)!;
    this.shapes = new Float64Array(SHAPE_VALUES * this.count);
    this.isDecoded = new Uint8Array(this.count);
    this.strides = outputs.map(({ level }) => level.stride).sort((a, b) => a - b);
  }

  positionOf(point: number): Position & { level: number } {
    const level = this.starts.findLastIndex((start) => start <= point);
    const { columns } = this.outputs[level];
    const cell = point - this.starts[level];
    return { level, image: this.image, prior: 0, row: Math.floor(cell / columns), column: cell % columns };
  }

  /** Visits, in order, the candidates of a label whose own boxes overlap it. */
  visit({ box, classId }: LabelledBox, visitor: (point: number, overlap: number, logit: number) => void): void {
    const { image, shapes, isDecoded } = this;
    const [width, height] = [box[2] - box[0], box[3] - box[1]];
    const truth = Float64Array.of(box[0] + width / 2, box[1] + height / 2, width, height, aspectAngle(width, height));
    this.outputs.forEach((output, level) => {
      const { logits, rows, columns, fields } = output;
      const { stride, boxChannels } = output.level;
      const [left, right] = this.cellsInside(box, 0, stride, columns);
      const [top, bottom] = this.cellsInside(box, 1, stride, rows);
      for (let row = top; row < bottom; row++) {
        for (let column = left; column < right; column++) {
          const point = this.starts[level] + row * columns + column;
          const at = SHAPE_VALUES * point;
          if (!isDecoded[point]) {
            shapes.set(output.box({ image, prior: 0, row, column }), at);
            shapes[at + 4] = aspectAngle(shapes[at + 2], shapes[at + 3]);
            isDecoded[point] = 1;
          }
          const overlap = clampedCompleteIou(shapes, at, truth);
          if (overlap > 0)
            visitor(point, overlap, logits[((image * rows + row) * columns + column) * fields + boxChannels + classId]);
        }
      }
    });
  }

  /** The range of cells whose centres lie strictly inside a box. A side that could miss them all is widened. */
  private cellsInside(box: Box, axis: number, stride: number, cells: number): [start: number, end: number] {
    const [finest, second = 2 * finest] = this.strides;
    const side = box[axis + 2] - box[axis];
    const margin = (side < finest ? (second - side) / 2 : 0) - EPSILON;
    return [
      Math.max(0, Math.floor((box[axis] - margin) / stride + 0.5)),
      Math.min(cells, Math.ceil((box[axis + 2] + margin) / stride - 0.5)),
    ];
  }
}

/** A point, and how well it predicts the label at `index`. */
interface Claim {
  point: number;
  index: number;
  overlap: number;
  alignment: number;
}

/** Each label claims its `topK` best aligned points. A contested point goes to whichever label it overlaps most. */
function settleClaims(points: Points, labels: readonly LabelledBox[], topK: number): Claim[] {
  const nearest = {
    index: new Int32Array(points.count),
    overlap: new Float64Array(points.count),
    logit: new Float32Array(points.count),
  };
  const claims: Claim[] = [];
  labels.forEach((label, index) => {
    const best: Claim[] = [];
    let toBeat = 0;
    points.visit(label, (point, overlap, logit) => {
      if (overlap > nearest.overlap[point]) {
        nearest.index[point] = index;
        nearest.overlap[point] = overlap;
        nearest.logit[point] = logit;
      }
      const alignment = alignmentOf(logit, overlap);
      if (!(alignment > toBeat)) return;
      let place = Math.min(best.length, topK - 1);
      for (; place > 0 && best[place - 1].alignment < alignment; place--) best[place] = best[place - 1];
      best[place] = { point, index, overlap, alignment };
      if (best.length === topK) toBeat = best[topK - 1].alignment;
    });
    for (const claim of best) claims.push(claim);
  });
  const settled = [...groupBy(claims, ({ point }) => point)].map(([point, rivals]) => {
    if (rivals.length === 1) return rivals[0];
    const overlap = nearest.overlap[point];
    return { point, index: nearest.index[point], overlap, alignment: alignmentOf(nearest.logit[point], overlap) };
  });
  return settled.sort((a, b) => a.point - b.point);
}

/** One image's positives. With `keepsOne`, a label keeps only the best of the points that it ends up with. */
export function assign(
  outputs: readonly Predictions[],
  image: number,
  labels: readonly LabelledBox[],
  { topK, keepsOne }: { topK: number; keepsOne: boolean },
): Positive[] {
  const points = new Points(outputs, image);
  return [...groupBy(settleClaims(points, labels, topK), ({ index }) => index)].flatMap(([index, held]) => {
    const peak = largest(held.map(({ alignment }) => alignment));
    const kept = keepsOne ? [held.find(({ alignment }) => alignment === peak)!] : held;
    const scale = largest(kept.map(({ overlap }) => overlap)) / (peak + EPSILON);
    return kept.map(({ point, alignment }) =>
      Object.assign(points.positionOf(point), { target: labels[index], score: alignment * scale }),
    );
  });
}
