import type { LayerTables } from "../compile/layer.ts";
import { LIMITS } from "../policy/limits.ts";

// A frame is two lengths, a message in JSON, and the words of the layers in that message, which would be slow as JSON.

const PREFIX_BYTES = 8;
const MESSAGE_BYTES = 16 << 20;
const PAYLOAD_BYTES = 2 * LIMITS.tableBytes;

/** The frame in pieces, so that tables are not copied. Of a layer in the message, only the id and the tables are sent. */
export function encodeFrame(message: unknown): Uint8Array[] {
  const payload: Uint8Array[] = [];
  const json = JSON.stringify(message, (_, value) => {
    if (!(value?.words instanceof Uint32Array)) return value;
    const { id, words }: LayerTables = value;
    payload.push(new Uint8Array(words.buffer, words.byteOffset, words.byteLength));
    return { id, payloadWords: words.length };
  });
  const head = Buffer.from(" ".repeat(PREFIX_BYTES) + json);
  head.writeUInt32LE(head.length - PREFIX_BYTES, 0);
  head.writeUInt32LE(
    payload.reduce((sum, { length }) => sum + length, 0),
    4,
  );
  return [head, ...payload];
}

function decodeFrame(json: string, payload: Uint8Array): unknown {
  if (payload.length === 0) return JSON.parse(json);
  let offset = 0;
  return JSON.parse(json, (_, value) => {
    const count = value?.payloadWords;
    if (count === undefined) return value;
    if (!Number.isInteger(count) || count < 0 || offset + count * 4 > payload.length) {
      throw new Error("a message lacks the tables that it announces");
    }
    const words = new Uint32Array(payload.buffer, offset, count);
    offset += words.byteLength;
    return { id: value.id, words };
  });
}

/** Cuts a stream into messages, however it is split. Each byte is copied once. */
export class FrameReader {
  readonly #prefix = Buffer.alloc(PREFIX_BYTES);
  #text = Buffer.alloc(0);
  #payload = new Uint8Array();
  /** Which of those three is being filled, and how far it is. */
  #part: Uint8Array = this.#prefix;
  #filled = 0;

  /** Throws on a stream that is not frames. */
  push(chunk: Uint8Array): unknown[] {
    const messages: unknown[] = [];
    for (let at = 0; ; ) {
      const piece = chunk.subarray(at, at + this.#part.length - this.#filled);
      this.#part.set(piece, this.#filled);
      this.#filled += piece.length;
      at += piece.length;
      if (this.#filled < this.#part.length) return messages;
      this.#filled = 0;
      if (this.#part === this.#prefix) this.#part = this.#begin();
      else if (this.#part === this.#text) this.#part = this.#payload;
      else {
        messages.push(decodeFrame(this.#text.toString(), this.#payload));
        this.#part = this.#prefix;
      }
    }
  }

  #begin(): Buffer {
    const [text, payload] = [this.#prefix.readUInt32LE(0), this.#prefix.readUInt32LE(4)];
    if (text > MESSAGE_BYTES || payload > PAYLOAD_BYTES) throw new Error("a message is too long");
    this.#payload = new Uint8Array(payload);
    this.#text = Buffer.alloc(text);
    return this.#text;
  }
}
