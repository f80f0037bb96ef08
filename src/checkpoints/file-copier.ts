import type { Bytes } from "../evaluate/operation.ts";
import { blobId, type HashName } from "../git/git.ts";
import { S } from "../system/constants.ts";
import type { Folder } from "../system/folder.ts";
import type { Stat } from "../system/stat.ts";
import { LIMITS } from "./limits.ts";
import type { Entry, Omission } from "./listing.ts";
import type { Store } from "./store.ts";
import type { TrackedFiles } from "./tracked.ts";

export const PERMISSIONS = 0o7777;
export const OWNER_READS = 0o400;
export const OWNER_ALL = 0o700;

export interface Found {
  folder: Folder;
  name: Bytes;
  path: Bytes;
  stat: Stat;
}

export function omitted({ type, mode, size, modifiedMs }: Stat, omission: Omission): Entry {
  const id = type === S.IFDIR ? "" : `${size} ${modifiedMs}`;
  return { kind: "omitted", mode: mode & PERMISSIONS, id, omission };
}

/** Does `work` while the owner has `bits` on an entry that may lack them. */
export function withPermission<Result>({ folder, name, stat }: Found, bits: number, work: () => Result): Result {
  if ((stat.mode & bits) === bits || stat.uid !== process.geteuid?.()) return work();
  folder.setMode(name, (stat.mode & PERMISSIONS) | bits);
  try {
    return work();
  } finally {
    folder.setMode(name, stat.mode & PERMISSIONS);
  }
}

/** Puts the content of files and links into the store, unless git has it or a limit forbids. */
export class FileCopier {
  private readonly copiedBytes = { small: 0, large: 0 };

  constructor(
    private readonly store: Store,
    private readonly hash: HashName,
    private readonly tracked: TrackedFiles | undefined,
    /** Nothing is running, so a file that its owner may not read can be opened up for a moment. */
    private readonly atRest: boolean,
  ) {}

  copy(found: Found, ignored: boolean): Entry {
    const { folder, name, path, stat } = found;
    if (stat.type === S.IFLNK) {
      const target = folder.readLink(name);
      if (target === undefined) return omitted(stat, "unreadable");
      return { kind: "link", mode: 0, id: this.store.add(this.hash, Buffer.from(target, "latin1")) };
    }
    const mode = stat.mode & PERMISSIONS;
    const unchanged = stat.size > 0 && this.tracked?.unchangedId(path, stat);
    if (unchanged) return { kind: "file", mode, id: unchanged };
    const mostBytes = ignored ? LIMITS.ignoredFileBytes : LIMITS.fileBytes;
    if (stat.size > mostBytes) return omitted(stat, ignored ? "ignored" : "large");
    const size = stat.size <= LIMITS.smallFileBytes ? "small" : "large";
    const fits = this.copiedBytes[size] + stat.size <= LIMITS.copiedBytes;
    const indexed = this.tracked?.idOf(path);
    if (!fits && !indexed) return omitted(stat, "total");
    const content = withPermission(found, this.atRest ? OWNER_READS : 0, () => folder.read(name, mostBytes));
    if (!content) return omitted(stat, "unreadable");
    const id = blobId(this.hash, content);
    // After `git add -N` the index names the empty blob, which git need not have.
    if ((id !== indexed || content.length === 0) && !this.store.has(id)) {
      if (!fits) return omitted(stat, "total");
      this.copiedBytes[size] += content.length;
      this.store.put(id, content);
    }
    return { kind: "file", mode, id };
  }
}
