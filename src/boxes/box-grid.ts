import { getOrInsert } from '../support/collections.js';
import { type Box, longerSide } from './box.js';

/** A box covers at most about this many cells along a side. */
const MAX_SPAN = 8;

/** Items by the cells of a grid that their boxes touch, so that a box meets only its neighbours. */
export class BoxGrid<Item> {
  private readonly cells = new Map<number, Item[]>();
  private readonly side: number;

  /** `typical` are the boxes that it will be used with. */
  constructor(typical: readonly { box: Box }[]) {
    let [total, longest] = [0, 0];
    for (const { box } of typical) {
      total += longerSide(box);
      longest = Math.max(longest, longerSide(box));
    }
    this.side = Math.max((2 * total) / typical.length, longest / MAX_SPAN) || 1;
  }

  add(box: Box, item: Item): void {
    this.someCell(box, (key) => void getOrInsert(this.cells, key, () => []).push(item));
  }

  /** Whether `test` holds for an item near the box. It may be asked about one item several times. */
  some(box: Box, test: (item: Item) => unknown): boolean {
    return this.someCell(box, (key) => this.cells.get(key)?.some(test));
  }

  /** The items whose boxes may touch this one, each once. */
  near(box: Box): Item[] {
    const items = new Set<Item>();
    this.some(box, (item) => void items.add(item));
    return [...items];
  }

  private someCell(box: Box, test: (key: number) => unknown): boolean {
    const { side } = this;
    for (let row = Math.floor(box[1] / side); row <= box[3] / side; row++) {
      // Cells that share a key only bring more items to test.
      for (let column = Math.floor(box[0] / side); column <= box[2] / side; column++)
        if (test(row * 2 ** 14 + column)) return true;
    }
    return false;
  }
}
