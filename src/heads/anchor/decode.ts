import type * as tf from '@tensorflow/tfjs';
import { BOX_FIELDS } from '../../boxes/nms.js';
import type { HeadLevel } from '../../models/detector-info.js';
import { sigmoid } from '../../support/numbers.js';

/** One level's logits, read back from the device. */
export interface Head extends HeadLevel {
  /** [image, row, column, anchor, field]. */
  logits: Float32Array;
  rows: number;
  columns: number;
  /** Logits for each anchor: the box, objectness, then the classes. */
  fields: number;
}

export interface Slot {
  image: number;
  anchor: number;
  row: number;
  column: number;
}

export function readHeads(outputs: readonly tf.Tensor[], levels: readonly HeadLevel[]): Promise<Head[]> {
  return Promise.all(
    outputs.map(async (output, index) => {
      const [, rows, columns, channels] = output.shape;
      const level = levels[index];
      return {
        ...level,
        logits: await output.data<'float32'>(),
        rows,
        columns,
        fields: channels / level.anchors.length,
      };
    }),
  );
}

/** Where a slot's logits start. */
export function offsetOf({ rows, columns, anchors, fields }: Head, { image, anchor, row, column }: Slot): number {
  return (((image * rows + row) * columns + column) * anchors.length + anchor) * fields;
}

/** A slot's box in pixels. */
export function decodeBox(head: Head, slot: Slot): [centreX: number, centreY: number, width: number, height: number] {
  const at = offsetOf(head, slot);
  const doubled = (field: number): number => 2 * sigmoid(head.logits[at + field]);
  const [anchorWidth, anchorHeight] = head.anchors[slot.anchor];
  return [
    (doubled(0) - 0.5 + slot.column) * head.stride,
    (doubled(1) - 0.5 + slot.row) * head.stride,
    doubled(2) ** 2 * anchorWidth,
    doubled(3) ** 2 * anchorHeight,
  ];
}

/**
 * One image's rows of (centre x, centre y, width, height, objectness, classes...), ordered by level, anchor, row
 * and column. Rows below `minObjectness` are left out, since no score of theirs can be higher.
 */
export function decodeHeads(heads: readonly Head[], image: number, minObjectness = 0): Float32Array {
  const minLogit = Math.log(minObjectness / (1 - minObjectness));
  const found: { head: Head; slot: Slot }[] = [];
  for (const head of heads) {
    const slot = { image, anchor: 0, row: 0, column: 0 };
    for (slot.anchor = 0; slot.anchor < head.anchors.length; slot.anchor++) {
      for (slot.row = 0; slot.row < head.rows; slot.row++) {
        for (slot.column = 0; slot.column < head.columns; slot.column++)
          if (head.logits[offsetOf(head, slot) + 4] >= minLogit) found.push({ head, slot: { ...slot } });
      }
    }
  }

  const { fields } = heads[0];
  const values = new Float32Array(found.length * fields);
  found.forEach(({ head, slot }, row) => {
    const [from, to] = [offsetOf(head, slot), row * fields];
    values.set(decodeBox(head, slot), to);
    for (let field = BOX_FIELDS - 1; field < fields; field++) values[to + field] = sigmoid(head.logits[from + field]);
  });
  return values;
}
