import { isUtf8 } from "node:buffer";
import type { Bytes } from "../evaluate/operation.ts";
import { type Difference, type Entry, MODE } from "./checkout.ts";
import type { Oid } from "./git.ts";

interface AddedLine {
  path: Bytes;
  /** From 1. */
  line: number;
}

/** `alsoBefore` is a second version whose lines are not new either. */
export type Edit = Difference & { alsoBefore?: Entry };

export type ReadBlobs = (ids: Oid[]) => Promise<Map<Oid, { content: Buffer }>>;

/** Files that are held in memory together. */
const BATCH = 256;

/** Without the space around each, so that neither indenting nor CRLF makes a line new. A binary file has none. */
function linesIn(content: Buffer | undefined): string[] {
  if (!content) return [];
  const utf16 = content[0] === 0xff && content[1] === 0xfe;
  if (!utf16 && content.includes(0) && !isUtf8(content)) return [];
  const lines = content.toString(utf16 ? "utf16le" : "utf8").split("\n");
  if (lines.at(-1) === "") lines.pop();
  return lines.map((line) => line.replace(/^\ufeff|\r$/g, ""));
}

/** A count of lines, from which each can be taken as often as it is there. */
class Lines {
  private readonly counts = new Map<string, number>();

  add(lines: string[]): this {
    for (const line of lines) this.counts.set(line.trim(), (this.counts.get(line.trim()) ?? 0) + 1);
    return this;
  }

  take(line: string): boolean {
    const count = this.counts.get(line.trim()) ?? 0;
    if (count > 0) this.counts.set(line.trim(), count - 1);
    return count > 0;
  }
}

/** The indexes of the lines that `lines` has more of than `others`. What both end with is paired first. */
function surplus(lines: string[], others: string[]): number[] {
  let shared = 0;
  while (shared < Math.min(lines.length, others.length) && lines.at(-1 - shared) === others.at(-1 - shared)) shared++;
  const old = new Lines().add(others.slice(0, others.length - shared));
  return [...lines.slice(0, lines.length - shared).keys()].filter((at) => !old.take(lines[at] as string));
}

async function* versionsOf(edits: Edit[], read: ReadBlobs) {
  for (let start = 0; start < edits.length; start += BATCH) {
    const batch = edits.slice(start, start + BATCH);
    const isBlob = (entry?: Entry): entry is Entry => entry !== undefined && entry.mode !== MODE.submodule;
    const entries = batch.flatMap(({ before, alsoBefore, after }) => [before, alsoBefore, after]).filter(isBlob);
    const blobs = await read(entries.map(({ id }) => id));
    const lines = (entry?: Entry): string[] => linesIn(entry && blobs.get(entry.id)?.content);
    for (const { path, before, alsoBefore, after } of batch) {
      if (isBlob(after) && !blobs.has(after.id)) throw new Error(`the object ${after.id} is missing`);
      const [first, second] = [lines(before), lines(alsoBefore)];
      yield {
        path,
        before: [...surplus(second, first).map((at) => second[at] as string), ...first],
        after: lines(after),
      };
    }
  }
}

/** The new lines that match, in the wanted files. One that left another place in the same change has only moved. */
export async function findAddedLines(
  edits: Edit[],
  read: ReadBlobs,
  wanted: (path: Bytes) => boolean,
  matches: (line: string) => boolean,
): Promise<AddedLine[]> {
  const found: (AddedLine & { text: string })[] = [];
  const grown = edits.filter(({ path, after }) => after && wanted(path));
  for await (const { path, before, after } of versionsOf(grown, read)) {
    for (const at of surplus(after, before)) {
      if (matches(after[at] as string)) found.push({ path, line: at + 1, text: after[at] as string });
    }
  }
  if (found.length === 0) return [];
  const removed = new Lines();
  const shrunk = edits.filter(({ before, alsoBefore }) => before ?? alsoBefore);
  for await (const { before, after } of versionsOf(shrunk, read)) {
    removed.add(surplus(before, after).map((at) => before[at] as string));
  }
  return found.filter(({ text }) => !removed.take(text)).map(({ path, line }) => ({ path, line }));
}
