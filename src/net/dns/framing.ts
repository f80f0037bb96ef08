// Over TCP, each DNS message follows its length.
const LENGTH_BYTES = 2;

export function framed(message: Buffer): Buffer {
  const length = Buffer.alloc(LENGTH_BYTES);
  length.writeUInt16BE(message.length);
  return Buffer.concat([length, message]);
}

export class Frames {
  private rest = Buffer.alloc(0);

  /** Returns the messages that these bytes complete. */
  add(bytes: Buffer): Buffer[] {
    const messages: Buffer[] = [];
    this.rest = Buffer.concat([this.rest, bytes]);
    while (this.rest.length >= LENGTH_BYTES) {
      const end = LENGTH_BYTES + this.rest.readUInt16BE(0);
      if (this.rest.length < end) break;
      messages.push(this.rest.subarray(LENGTH_BYTES, end));
      this.rest = this.rest.subarray(end);
    }
    return messages;
  }
}
