import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { O } from "../system/constants.ts";
import { Refusal } from "../text/refusal.ts";
import type { LogRecord } from "./log.ts";

const CHUNK_BYTES = 1 << 16;
const FOLLOW_PAUSE_MS = 100;

/**
 * A run's records. A file named with `--log` may hold other runs too, which are left out.
 * With `isLive`, it waits for more until the run has ended.
 */
export async function* readLog(run: { id: string; log: string }, isLive = () => false): AsyncGenerator<LogRecord> {
  let latest: string | undefined;
  for await (const line of readLines(run.log, isLive)) {
    const record = parse(line);
    if (record?.type === "start") latest = record.run;
    // In a log of version 0.1.0, only a run's first record has its id.
    if (!record || (record.run ?? latest) !== run.id) continue;
    yield record;
    if (record.type === "end") return;
  }
}

function parse(line: string): LogRecord | undefined {
  try {
    return JSON.parse(line);
  } catch {
    // Whatever else the file held before it became a log.
    return undefined;
  }
}

async function* readLines(path: string, isLive: () => boolean): AsyncGenerator<string> {
  const fd = openSync(path, O.RDONLY | O.NONBLOCK);
  try {
    if (!fstatSync(fd).isFile()) throw new Refusal(`the log went to ${path}, which cannot be read back`);
    const chunk = Buffer.allocUnsafe(CHUNK_BYTES);
    let rest = Buffer.alloc(0);
    for (;;) {
      const more = isLive();
      const length = readSync(fd, chunk);
      if (length === 0 && !more) return;
      if (length === 0) await Bun.sleep(FOLLOW_PAUSE_MS);
      const bytes = Buffer.concat([rest, chunk.subarray(0, length)]);
      const end = bytes.lastIndexOf("\n") + 1;
      yield* bytes.toString("utf8", 0, end).split("\n").slice(0, -1);
      rest = bytes.subarray(end);
    }
  } finally {
    closeSync(fd);
  }
}
