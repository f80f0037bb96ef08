import { LIMITS } from "../../policy/limits.ts";

/** A message between launcher and helper: JSON, and bytes that would be slow as JSON. */
export interface Frame {
  message: unknown;
  payload: Buffer;
}

/** The lengths of the two parts. */
const PREFIX_BYTES = 8;
const MESSAGE_BYTES = 16 << 20;
const PAYLOAD_BYTES = 2 * LIMITS.tableBytes;

export function encodeFrame(message: unknown, payload: readonly Uint8Array[] = []): Buffer {
  const text = Buffer.from(JSON.stringify(message));
  const frame = Buffer.concat([Buffer.alloc(PREFIX_BYTES), text, ...payload]);
  frame.writeUInt32LE(text.length, 0);
  frame.writeUInt32LE(frame.length - PREFIX_BYTES - text.length, 4);
  return frame;
}

/** Cuts a stream into frames, in time linear in its length however it is split. */
export class FrameReader {
  #chunks: Uint8Array[] = [];
  #held = 0;
  #wanted = PREFIX_BYTES;

  /** Takes ownership of `chunk`. Throws on a stream that is not frames. */
  push(chunk: Uint8Array): Frame[] {
    this.#chunks.push(chunk);
    this.#held += chunk.length;
    if (this.#held < this.#wanted) return [];
    const frames: Frame[] = [];
    let rest = Buffer.concat(this.#chunks);
    for (this.#wanted = frameLength(rest); rest.length >= this.#wanted; this.#wanted = frameLength(rest)) {
      const textEnd = PREFIX_BYTES + rest.readUInt32LE(0);
      const message = JSON.parse(rest.toString("utf8", PREFIX_BYTES, textEnd));
      frames.push({ message, payload: rest.subarray(textEnd, this.#wanted) });
      rest = rest.subarray(this.#wanted);
    }
    this.#chunks = [rest];
    this.#held = rest.length;
    return frames;
  }
}

/** As far as the bytes so far tell. */
function frameLength(bytes: Buffer): number {
  if (bytes.length < PREFIX_BYTES) return PREFIX_BYTES;
  const [text, payload] = [bytes.readUInt32LE(0), bytes.readUInt32LE(4)];
  if (text > MESSAGE_BYTES || payload > PAYLOAD_BYTES) throw new Error("a message is too long");
  return PREFIX_BYTES + text + payload;
}
