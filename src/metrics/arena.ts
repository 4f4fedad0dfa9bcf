interface ArrayType<List> {
  readonly BYTES_PER_ELEMENT: number;
  new (buffer: ArrayBuffer, byteOffset: number, length: number): List;
}

const ALIGNMENT = 8;

/**
 * Hands out zeroed typed arrays from a few large buffers. V8 collects the whole heap for every 64 MB of new buffers,
 * which beside a large parsed file makes many small arrays cost more than the scoring itself.
 */
export class Arena {
  private buffer = new ArrayBuffer(0);
  private used = 0;

  /** Makes room for `bytes` more. Room that is never written to takes no real memory. */
  reserve(bytes: number): void {
    if (this.used + bytes <= this.buffer.byteLength) return;
    this.buffer = new ArrayBuffer(Math.max(bytes, Math.min(2 * this.buffer.byteLength, 2 ** 28)));
    this.used = 0;
  }

  take<List>(type: ArrayType<List>, length: number): List {
    const bytes = ALIGNMENT * Math.ceil((length * type.BYTES_PER_ELEMENT) / ALIGNMENT);
    this.reserve(bytes);
    this.used += bytes;
    return new type(this.buffer, this.used - bytes, length);
  }
}
