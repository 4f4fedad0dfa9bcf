// Just enough of a front end to write ONNX and TensorFlow messages by field number, without their schemas.
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';

/** Wraps a number that goes on the wire as a float. A bare number is an integer. */
export class Float {
  constructor(readonly value: number) {}
}

type Scalar = string | number | boolean | Float | Uint8Array | Message;

/** Values by field number. A list is a repeated field. */
export interface Message {
  [field: number]: Scalar | readonly Scalar[] | undefined;
}

function write(writer: BinaryWriter, message: Message): BinaryWriter {
  for (const [key, values] of Object.entries(message)) {
    const field = Number(key);
    for (const value of (Array.isArray(values) ? values : [values]) as (Scalar | undefined)[]) {
      if (value === undefined) continue;
      if (typeof value === 'string') writer.tag(field, WireType.LengthDelimited).string(value);
      else if (typeof value !== 'object') writer.tag(field, WireType.Varint).int64(Number(value));
      else if (value instanceof Float) writer.tag(field, WireType.Bit32).float(value.value);
      else if (value instanceof Uint8Array) writer.tag(field, WireType.LengthDelimited).bytes(value);
      else write(writer.tag(field, WireType.LengthDelimited).fork(), value).join();
    }
  }
  return writer;
}

export function encode(message: Message): Uint8Array {
  return write(new BinaryWriter(), message).finish();
}
