import type { Duplex } from "node:stream";
import { readExactly } from "./streams.ts";

/** What a TLS client's first message says about the host that it wants. */
export type Hello = { name: string } | { hidden: string };

export const RECORD = { changeCipherSpec: 20, alert: 21, handshake: 22, applicationData: 23, heartbeat: 24 } as const;
const RECORD_HEAD_BYTES = 5;
const MESSAGE_HEAD_BYTES = 4;
const CLIENT_HELLO = 1;
const EXTENSION = { serverName: 0, encryptedHello: 0xfe0d, encryptedName: 0xffce } as const;
/** All the records of a hello together. Real ones take a few kilobytes, or some more with early data before them. */
const MOST_BYTES = 1 << 18;

const MALFORMED: Hello = { hidden: "its TLS hello is malformed" };

/** Reads the length-prefixed fields of a TLS message. Throws a RangeError where one runs past the end. */
class Fields {
  private at = 0;

  constructor(private readonly bytes: Buffer) {}

  get done(): boolean {
    return this.at === this.bytes.length;
  }

  take(length: number): Buffer {
    if (this.at + length > this.bytes.length) throw new RangeError("a field runs past its message");
    this.at += length;
    return this.bytes.subarray(this.at - length, this.at);
  }

  number(width: number): number {
    return this.take(width).readUIntBE(0, width);
  }

  vector(lengthWidth: number): Buffer {
    return this.take(this.number(lengthWidth));
  }
}

function extensionsOf(message: Buffer): [type: number, data: Buffer][] {
  const fields = new Fields(message);
  // The message's head, the version and the random bytes; then the session id, the ciphers and the compressions.
  fields.take(MESSAGE_HEAD_BYTES + 2 + 32);
  for (const lengthWidth of [1, 2, 1]) fields.vector(lengthWidth);
  const list = new Fields(fields.done ? Buffer.alloc(0) : fields.vector(2));
  const extensions: [number, Buffer][] = [];
  while (!list.done) extensions.push([list.number(2), list.vector(2)]);
  if (!fields.done) throw new RangeError("bytes follow the extensions");
  return extensions;
}

function onlyName(extension: Buffer): string | undefined {
  const outer = new Fields(extension);
  const names = new Fields(outer.vector(2));
  const [type, name] = [names.number(1), names.vector(2)];
  return type === 0 && names.done && outer.done ? name.toString("latin1") : undefined;
}

/** Whatever two servers could read differently, such as a second name, counts as hiding the name. */
export function parseHello(message: Buffer): Hello {
  try {
    if (message[0] !== CLIENT_HELLO) return MALFORMED;
    const extensions = extensionsOf(message);
    if (extensions.some(([type]) => type === EXTENSION.encryptedHello || type === EXTENSION.encryptedName)) {
      return { hidden: "its TLS hello can carry another name, encrypted (ECH)" };
    }
    const [first, second] = extensions.filter(([type]) => type === EXTENSION.serverName);
    if (!first) return { hidden: "its TLS hello names no host" };
    const name = second ? undefined : onlyName(first[1]);
    return name ? { name } : MALFORMED;
  } catch (error) {
    if (error instanceof RangeError) return MALFORMED;
    throw error;
  }
}

/**
 * Reads a hello, however it is split over records and packets. `bytes` is all that was read. A hello that follows a
 * server's request to retry may have other records before it.
 */
export async function readHello(client: Duplex, retry = false): Promise<{ hello: Hello; bytes: Buffer }> {
  const [records, fragments]: [Buffer[], Buffer[]] = [[], []];
  const result = (hello: Hello) => ({ hello, bytes: Buffer.concat(records) });
  let [total, length, wanted] = [0, 0, Infinity];
  while (length < wanted) {
    const head = await readExactly(client, RECORD_HEAD_BYTES);
    records.push(head);
    const skipped = retry && length === 0 && head[0] !== RECORD.handshake;
    if (head.length < RECORD_HEAD_BYTES || (head[0] !== RECORD.handshake && !skipped)) return result(MALFORMED);
    const body = await readExactly(client, head.readUInt16BE(3));
    records.push(body);
    total += head.length + body.length;
    if (body.length < head.readUInt16BE(3) || total > MOST_BYTES) return result(MALFORMED);
    if (skipped) continue;
    if (body.length === 0) return result(MALFORMED);
    fragments.push(body);
    length += body.length;
    if (wanted === Infinity && length >= MESSAGE_HEAD_BYTES) {
      wanted = MESSAGE_HEAD_BYTES + Buffer.concat(fragments).readUIntBE(1, 3);
    }
  }
  return result(length === wanted ? parseHello(Buffer.concat(fragments)) : MALFORMED);
}

/** In place of a server's random bytes, this asks the client for a second hello (RFC 8446, section 4.1.3). */
const RETRY_REQUEST = Bun.SHA256.hash("HelloRetryRequest", "hex");
const RANDOM_OFFSET = RECORD_HEAD_BYTES + MESSAGE_HEAD_BYTES + 2;

/** Reads the start of a server's answer to a hello. */
export async function readServerHello(server: Duplex): Promise<{ wantsRetry: boolean; bytes: Buffer }> {
  const bytes = await readExactly(server, RANDOM_OFFSET + 32);
  return { wantsRetry: bytes.toString("hex", RANDOM_OFFSET) === RETRY_REQUEST, bytes };
}

/** The fatal alert `access_denied`. */
export const ACCESS_DENIED = Buffer.of(RECORD.alert, 3, 3, 0, 2, 2, 49);
