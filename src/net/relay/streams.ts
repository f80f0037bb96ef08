import type { Duplex } from "node:stream";

// Reading and writing sockets one step at a time. A socket is read only when its data is asked for, and a write
// waits for room, so a slow peer holds back the other instead of filling memory.

const isOver = (stream: Duplex): boolean => stream.readableEnded || stream.destroyed;

function firstEvent(streams: Duplex[], events: string[]): Promise<void> {
  return new Promise((resolve) => {
    const done = (): void => {
      for (const stream of streams) for (const event of events) stream.off(event, done);
      resolve();
    };
    for (const stream of streams) for (const event of events) stream.on(event, done);
  });
}

/** The next data of whichever stream has some first. `bytes` is undefined if that stream has ended. */
export async function firstChunk(...streams: Duplex[]): Promise<{ from: Duplex; bytes?: Buffer }> {
  for (;;) {
    for (const from of streams) {
      const bytes: Buffer | null = from.read();
      if (bytes) return { from, bytes };
      if (isOver(from)) return { from };
    }
    await firstEvent(streams, ["readable", "end", "close"]);
  }
}

export const nextChunk = async (stream: Duplex): Promise<Buffer | undefined> => (await firstChunk(stream)).bytes;

/** Exactly `length` bytes, or fewer if the stream ends first. */
export async function readExactly(stream: Duplex, length: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  for (let missing = length; missing > 0; ) {
    const bytes = await nextChunk(stream);
    if (!bytes) break;
    chunks.push(bytes.subarray(0, missing));
    if (bytes.length > missing) stream.unshift(bytes.subarray(missing));
    missing -= bytes.length;
  }
  return Buffer.concat(chunks);
}

/** Throws if the stream has been closed. */
export async function send(stream: Duplex, bytes: Buffer): Promise<void> {
  if (stream.destroyed) throw new Error("the connection has been closed");
  if (!stream.write(bytes)) await firstEvent([stream], ["drain", "close"]);
}

/** Copies each way until both have ended. Rejects if either stream fails. */
export function joinStreams(one: Duplex, other: Duplex): Promise<unknown> {
  const copy = (from: Duplex, to: Duplex): Promise<void> =>
    new Promise((resolve, reject) => {
      if (from.errored) return reject(from.errored);
      if (isOver(from)) return void to.end(resolve);
      from.on("error", reject).on("close", () => from.readableEnded || to.end(resolve));
      from.pipe(to).on("finish", resolve).on("close", resolve);
    });
  return Promise.all([copy(one, other), copy(other, one)]);
}
