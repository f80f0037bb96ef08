import { readSome, writeAll } from "../system/descriptors.ts";

// Every conversation between actplane's processes is lines of JSON over a stream socket. This is the
// blocking end, for a process that has nothing else to do. It uses only read and write, which no sandbox denies.

export const NEWLINE = 0x0a;

export const encodeLine = (message: unknown): Buffer => Buffer.from(`${JSON.stringify(message)}\n`);

export const sendLine = (fd: number, message: unknown): void => writeAll(fd, encodeLine(message));

/** The next message, or undefined once the other end has closed. The two ends take turns, so nothing follows it. */
export function receiveLine<Message>(fd: number): Message | undefined {
  const chunks: Buffer[] = [];
  for (;;) {
    const chunk = Buffer.allocUnsafe(chunks.length ? 1 << 16 : 1 << 12);
    const length = readSome(fd, chunk);
    if (length <= 0) return undefined;
    chunks.push(chunk.subarray(0, length));
    if (chunk[length - 1] === NEWLINE) return JSON.parse(Buffer.concat(chunks).toString());
  }
}
