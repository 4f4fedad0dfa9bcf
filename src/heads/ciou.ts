// Complete IoU (Zheng et al., 2020), with its gradient.
const EPSILON = 1e-7;

/** Centre x, centre y, width, height. */
type CentredBox = readonly number[];

/** A length along one axis, and its derivatives by the predicted centre and size along that axis. */
interface Span {
  length: number;
  byCentre: number;
  bySize: number;
}

/** The intersection of two boxes along an axis, or the smallest interval that encloses both. */
function span(kind: 'shared' | 'enclosing', predicted: CentredBox, target: CentredBox, axis: number): Span {
  const side = kind === 'shared' ? -1 : 1;
  const edge = (direction: number): { at: number; ours: number } => {
    const ours = predicted[axis] + (direction * predicted[axis + 2]) / 2;
    const theirs = target[axis] + (direction * target[axis + 2]) / 2;
    const lead = side * direction * (ours - theirs);
    return { at: lead > 0 ? ours : theirs, ours: (Math.sign(lead) + 1) / 2 };
  };
  const [low, high] = [edge(-1), edge(1)];
  if (high.at < low.at) return { length: 0, byCentre: 0, bySize: 0 };
  return { length: high.at - low.at, byCentre: high.ours - low.ours, bySize: (high.ours + low.ours) / 2 };
}

/** CIoU, and its derivatives by the four values of `predicted`. The aspect term's weight counts as a constant. */
export function completeIou(predicted: CentredBox, target: CentredBox): { value: number; gradient: number[] } {
  const [, , width, height] = predicted;
  const shared = [0, 1].map((axis) => span('shared', predicted, target, axis));
  const enclosing = [0, 1].map((axis) => span('enclosing', predicted, target, axis));
  const offset = [0, 1].map((axis) => predicted[axis] - target[axis]);

  const intersection = shared[0].length * shared[1].length;
  const union = width * height + target[2] * target[3] - intersection + EPSILON;
  const iou = intersection / union;
  const diagonal = enclosing[0].length ** 2 + enclosing[1].length ** 2 + EPSILON;
  const distance = (offset[0] ** 2 + offset[1] ** 2) / diagonal;
  const angle = Math.atan2(width, height + EPSILON) - Math.atan2(target[2], target[3] + EPSILON);
  const aspect = (4 / Math.PI ** 2) * angle ** 2;
  const aspectWeight = aspect / (aspect - iou + 1 + EPSILON);

  const gradient = [0, 0, 0, 0];
  for (const axis of [0, 1]) {
    const otherSize = predicted[3 - axis];
    const byShared = (shared[1 - axis].length * (1 + iou)) / union;
    const byEnclosing = (2 * enclosing[axis].length * distance) / diagonal;
    const angleBySize = (axis === 0 ? otherSize : -otherSize) / (width ** 2 + (height + EPSILON) ** 2);
    gradient[axis] =
      byShared * shared[axis].byCentre + byEnclosing * enclosing[axis].byCentre - (2 * offset[axis]) / diagonal;
    gradient[axis + 2] =
      byShared * shared[axis].bySize +
      byEnclosing * enclosing[axis].bySize -
      (iou * otherSize) / union -
      aspectWeight * (8 / Math.PI ** 2) * angle * angleBySize;
  }
  return { value: iou - distance - aspectWeight * aspect, gradient };
}
