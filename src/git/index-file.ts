import { readdirSync, rmSync, statSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { readRegularFile } from "./files.ts";
import type { Git } from "./git.ts";
import { readVarint } from "./reftable.ts";

const HEADER_BYTES = 12;
const STAT_BYTES = 40;
const FLAG = { assumeUnchanged: 0x80, extended: 0x40 } as const;

/** Git does not look at a file that is marked `--assume-unchanged`. It checks no index against its checksum. */
function clearAssumeUnchanged(index: Buffer, idBytes: number): void {
  const compressed = index.readUInt32BE(4) === 4;
  let start = HEADER_BYTES;
  for (let left = index.readUInt32BE(8); left > 0; left--) {
    const flagsAt = start + STAT_BYTES + idBytes;
    const flags = index.readUInt8(flagsAt);
    index[flagsAt] = flags & ~FLAG.assumeUnchanged;
    const nameAt = flagsAt + (flags & FLAG.extended ? 4 : 2);
    const end = index.indexOf(0, compressed ? readVarint(index, nameAt)[1] : nameAt);
    if (end < 0) throw new Error("git's index is damaged");
    start = compressed ? end + 1 : start + ((end - start + 8) & ~7);
  }
}

/**
 * Copies a worktree's index to `to`, as one file that hides no change. Without an index there is no copy, which git
 * takes for an empty one. An ordinary index has been copied by the time this returns its promise.
 */
export async function copyIndex(git: Git, own: string, to: string): Promise<void> {
  const from = join(own, "index");
  const written = statSync(from, { throwIfNoEntry: false })?.mtime;
  let index = readRegularFile(from);
  if (!index || !written) return rmSync(to, { force: true });
  const shared = readdirSync(own).filter((name) => name.startsWith("sharedindex."));
  if (shared.length > 0) {
    for (const name of shared) {
      rmSync(join(git.folder, name), { force: true });
      symlinkSync(join(own, name), join(git.folder, name));
    }
    writeFileSync(to, index);
    await git.run(["update-index", "--no-split-index"], { index: to });
    index = readRegularFile(to) as Buffer;
  }
  clearAssumeUnchanged(index, git.hash === "sha1" ? 20 : 32);
  writeFileSync(to, index);
  // Git reads a file that is as new as the index, since its times cannot show a change within the same second.
  utimesSync(to, written, written);
}
