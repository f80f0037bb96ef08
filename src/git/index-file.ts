import { readdirSync, rmSync, statSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { readRegularFile } from "./files.ts";
import type { Git, HashName } from "./git.ts";
import { forEachIndexEntry } from "./index-entries.ts";

const ASSUME_UNCHANGED = 0x80;

/** Git does not look at a file that is marked `--assume-unchanged`. It checks no index against its checksum. */
function clearAssumeUnchanged(index: Buffer, hash: HashName): void {
  forEachIndexEntry(index, hash, (_path, _start, flagsAt) => {
    index[flagsAt] = index.readUInt8(flagsAt) & ~ASSUME_UNCHANGED;
  });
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
  clearAssumeUnchanged(index, git.hash);
  writeFileSync(to, index);
  // Git reads a file that is as new as the index, since its times cannot show a change within the same second.
  utimesSync(to, written, written);
}
