import { below } from "../../checkpoints/listing.ts";
import { type Bytes, toBytes } from "../../evaluate/operation.ts";
import { AT, S } from "../../system/constants.ts";
import { Folder } from "../../system/folder.ts";
import { type Stat, statPath } from "../../system/stat.ts";
import type { CarriedLabel } from "./file.ts";

/** File times lag behind the clock by up to a tick. */
const TICK_MS = 20;

type Located = CarriedLabel & { path: Bytes; isFolder: boolean };

/** Breadth first, since what a run writes is seldom deep. Ends when `visit` returns true. */
function walk(root: string, visit: (path: Bytes, stat: Stat) => boolean): void {
  using top = Folder.open(toBytes(root));
  const queue: Bytes[] = [""];
  for (const path of queue) {
    try {
      using folder = top?.descend(path);
      for (const name of folder?.names() ?? []) {
        const stat = folder?.stat(name);
        if (stat && visit(below(path, name), stat)) return;
        if (stat?.type === S.IFDIR && !stat.isMountRoot) queue.push(below(path, name));
      }
    } catch {
      // What this user cannot reach, a run of theirs cannot either.
    }
  }
}

function canBe({ path, during: [fromMs, toMs] }: CarriedLabel, { type, bornMs, changedMs }: Stat): boolean {
  const isKept = type === S.IFREG || type === S.IFDIR;
  return isKept && bornMs <= toMs && (path !== undefined || changedMs >= fromMs - TICK_MS);
}

/**
 * Finds the labelled files of the project: by inode, wherever they have been moved, and else by path, since an editor
 * saves by making a new file. Those that are gone, or lie elsewhere, are left out.
 */
export function locate(root: string, entries: CarriedLabel[]): Located[] {
  const located: Located[] = [];
  const add = (entry: CarriedLabel, path: Bytes, { device, inode, type }: Stat): void =>
    void located.push({ ...entry, path, device, inode, isFolder: type === S.IFDIR });
  const moved: CarriedLabel[] = [];
  for (const entry of entries) {
    const stat = entry.path === undefined ? undefined : statPath(`${toBytes(root)}/${entry.path}`, AT.SYMLINK_NOFOLLOW);
    const isSame = stat !== undefined && stat.inode === entry.inode;
    if (stat && (isSame || stat.type === S.IFREG)) add(entry, entry.path as Bytes, stat);
    if (!isSame) moved.push(entry);
  }
  const wanted = Map.groupBy(moved, ({ inode }) => inode);
  if (wanted.size === 0) return located;
  // On overlayfs a file has another device number than its folder, and an engine may give either.
  const rootDevice = statPath(toBytes(root))?.device;
  walk(root, (path, stat) => {
    const found = wanted.get(stat.inode)?.filter(({ device }) => device === stat.device || device === rootDevice) ?? [];
    for (const entry of found) if (canBe(entry, stat)) add(entry, path, stat);
    return found.length > 0 && wanted.delete(stat.inode) && wanted.size === 0;
  });
  return located;
}
