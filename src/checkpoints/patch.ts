/** The difference between two checkpoints' files, as a unified diff for a person to read. */

import { structuredPatch } from "diff";
import { escapeLine, showBytes } from "../text/display.ts";
import type { PathChange } from "./compare.ts";
import { readContents } from "./contents.ts";
import { type Entry, OMISSIONS } from "./listing.ts";
import type { Store, Subject } from "./store.ts";

const FILES_AT_ONCE = 2000;
/** The search for the shortest diff costs the square of this many changed lines. Past it, the whole file is shown. */
const MOST_EDITS = 2000;
/** Git looks this far for a NUL. */
const BINARY_WITHIN_BYTES = 8000;
const TYPE_BITS = { file: 0o100000, link: 0o120000, folder: 0o40000, omitted: 0o100000, absent: 0 };

const modeOf = ({ kind, mode }: Entry): string => (TYPE_BITS[kind] | mode).toString(8).padStart(6, "0");

/** An ignored file, such as `.env`, is only named. */
const isShown = (entry: Entry | undefined): entry is Entry =>
  (entry?.kind === "file" || entry?.kind === "link") && !entry.ignored;

const escapeKeepingTabs = (line: string): string =>
  /^[\t -~]*$/.test(line) ? line : line.split("\t").map(escapeLine).join("\t");

function wholeFile(sign: string, text: string): string[] {
  const lines = text.split("\n").map((line) => sign + line);
  return lines.at(-1) === sign ? lines.slice(0, -1) : [...lines, "\\ No newline at end of file"];
}

function hunksOf(before: string, after: string): string[] {
  const range = (start: number, count: number): string => `${count ? start : start - 1},${count}`;
  const patch =
    before && after && structuredPatch("", "", before, after, "", "", { context: 3, maxEditLength: MOST_EDITS });
  if (patch) {
    return patch.hunks.flatMap(({ oldStart, oldLines, newStart, newLines, lines }) => [
      `@@ -${range(oldStart, oldLines)} +${range(newStart, newLines)} @@`,
      ...lines,
    ]);
  }
  const [removed, added] = [wholeFile("-", before), wholeFile("+", after)];
  const count = (lines: string[]): number => lines.length - Number(lines.at(-1)?.startsWith("\\") ?? 0);
  return [`@@ -${range(1, count(removed))} +${range(1, count(added))} @@`, ...removed, ...added];
}

function bodyOf({ path, before, after }: PathChange, contents: Map<string, Buffer>): string[] {
  const omission = after?.omission ?? before?.omission;
  if (omission) return [`Not in the checkpoint: ${OMISSIONS[omission]}`];
  if (before?.id === after?.id || !(isShown(before) || isShown(after))) return [];
  const [old, now] = [before, after].map((entry) => (isShown(entry) ? contents.get(entry.id) : Buffer.alloc(0)));
  if (!old || !now) return ["Git has lost the content"];
  if ([old, now].some((bytes) => bytes.subarray(0, BINARY_WITHIN_BYTES).includes(0))) return ["Binary files differ"];
  if (old.length + now.length === 0) return [];
  const name = showBytes(path);
  return [
    `--- ${isShown(before) ? `a/${name}` : "/dev/null"}`,
    `+++ ${isShown(after) ? `b/${name}` : "/dev/null"}`,
    ...hunksOf(old.toString(), now.toString()).map(escapeKeepingTabs),
  ];
}

function headerOf({ path, before, after }: PathChange): string[] {
  const title = `diff --git a/${showBytes(path)} b/${showBytes(path)}`;
  if (!before) return [title, `new file mode ${modeOf(after as Entry)}`];
  if (!after) return [title, `deleted file mode ${modeOf(before)}`];
  return modeOf(before) === modeOf(after)
    ? [title]
    : [title, `old mode ${modeOf(before)}`, `new mode ${modeOf(after)}`];
}

/** The lines, many files at a time. */
export async function* patchOf(store: Store, subject: Subject, changes: PathChange[]): AsyncGenerator<string[]> {
  for (let start = 0; start < changes.length; start += FILES_AT_ONCE) {
    const batch = changes.slice(start, start + FILES_AT_ONCE);
    const ids = batch.flatMap(({ before, after }) => [before, after].filter(isShown).map(({ id }) => id));
    const contents = new Map(await Array.fromAsync(readContents(store, subject, ids)));
    yield batch.flatMap((change) => [...headerOf(change), ...bodyOf(change, contents)]);
  }
}
