import { readdirSync, type Stats, statSync } from "node:fs";
import { join } from "node:path";
import { readRegularFile } from "./files.ts";
import type { Oid } from "./git.ts";

/** The clock that stamps files lags by up to one tick of the kernel's timer. */
const LONGEST_TICK_MS = 10;

/** A time that is later than the stamp of every change so far, and earlier than that of any after this resolves. */
export async function markTime(): Promise<number> {
  const markMs = Date.now() + 1;
  await Bun.sleep(LONGEST_TICK_MS + 2);
  return markMs;
}

/** No call can set a birth time. Where the filesystem keeps none, the time of the last write stands in. */
const bornMs = (stat: Stats): number => stat.birthtimeMs || stat.mtimeMs;

/** Whether the repository stores the object in a file that was made before `timeMs`, or in one made since. */
export function isStored(common: string, id: Oid, when: "before" | "since", timeMs: number): boolean {
  const fits = (madeMs: number): boolean => madeMs < timeMs === (when === "before");
  const loose = statSync(join(common, "objects", id.slice(0, 2), id.slice(2)), { throwIfNoEntry: false });
  // When git makes an object that it has already, it only touches the file.
  if (loose && fits(when === "before" ? Math.max(bornMs(loose), loose.mtimeMs) : bornMs(loose))) return true;
  const folder = join(common, "objects/pack");
  const names = statSync(folder, { throwIfNoEntry: false }) ? readdirSync(folder) : [];
  return names.some((name) => {
    const stat = name.endsWith(".idx") && statSync(join(folder, name), { throwIfNoEntry: false });
    return stat && fits(bornMs(stat)) && readRegularFile(join(folder, name))?.includes(Buffer.from(id, "hex"));
  });
}
