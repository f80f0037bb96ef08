/** Reads git's index file, in the versions 2 to 4 of its Documentation/gitformat-index. */

import type { Bytes } from "../evaluate/operation.ts";
import type { HashName } from "./git.ts";
import { readVarint } from "./reftable.ts";

const HEADER_BYTES = 12;
/** Byte offsets in an entry. The object's id comes last, and is followed by the flags and the path. */
export const INDEX_FIELD = { changed: 0, mode: 24, size: 36, id: 40 } as const;
const HAS_MORE_FLAGS = 0x40;

export const idBytesOf = (hash: HashName): number => (hash === "sha1" ? 20 : 32);

/** Calls `visit` with each entry's path, and the offsets of the entry and of its flags. */
export function forEachIndexEntry(
  index: Buffer,
  hash: HashName,
  visit: (path: Bytes, start: number, flagsAt: number) => void,
): void {
  const compressed = index.readUInt32BE(4) === 4;
  let [start, path] = [HEADER_BYTES, ""];
  for (let left = index.readUInt32BE(8); left > 0; left--) {
    const flagsAt = start + INDEX_FIELD.id + idBytesOf(hash);
    const afterFlags = flagsAt + (index.readUInt8(flagsAt) & HAS_MORE_FLAGS ? 4 : 2);
    // In version 4 a path is the one before it, less this many bytes, and then the rest.
    const [dropped, nameAt] = compressed ? readVarint(index, afterFlags) : [path.length, afterFlags];
    const end = index.indexOf(0, nameAt);
    if (end < 0) throw new Error("git's index is damaged");
    path = path.slice(0, path.length - dropped) + index.toString("latin1", nameAt, end);
    visit(path, start, flagsAt);
    start = compressed ? end + 1 : start + ((end - start + 8) & ~7);
  }
}

/** Equal for two indexes that stage the same, whatever times they have noted of the files. */
export function stagedDigest(index: Buffer, hash: HashName): string {
  const hasher = new Bun.CryptoHasher("sha256");
  forEachIndexEntry(index, hash, (path, start, flagsAt) => {
    const mode = index.readUInt32BE(start + INDEX_FIELD.mode);
    hasher.update(`${path}\0${mode} ${index.toString("hex", start + INDEX_FIELD.id, flagsAt + 1)}`);
  });
  return hasher.digest("hex");
}
