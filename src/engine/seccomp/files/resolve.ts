import type { Bytes } from "../../../evaluate/operation.ts";
import { AT, RESOLVE, S } from "../../../system/constants.ts";
import { ERRNO } from "../../../system/libc.ts";
import { type Stat, statAt } from "../../../system/stat.ts";
import { fail, statOf } from "../failure.ts";
import type { Call } from "../notify/call.ts";
import { joinPath, type LauncherPaths } from "./launcher-paths.ts";
import { type FolderEntry, isTidy, type Target } from "./target.ts";
import { openPath, step, Walk } from "./walk.ts";
import { findByGuess, rememberWorkingFolder } from "./working-folder.ts";

const CLIMBS = /(^|\/)\.\.(\/|$)/;

const found = (result: Target | number): Target => (typeof result === "number" ? fail(-result) : result);

/**
 * Resolves paths as the kernel would for the calling thread. The kernel does the whole walk wherever that gives the
 * same result for the supervisor; /proc/self and the links under it are what need a walk by hand.
 */
export class PathResolver {
  constructor(private readonly paths: LauncherPaths) {}

  /** `links` collects the symlinks that were followed. */
  find(call: Call, dirfd: number, path: Bytes, follow: boolean, links?: Target[]): Target {
    return found(this.search(call, dirfd, path, follow, links));
  }

  /** As `find`, but may return a negative errno. Half of a compiler's opens fail, and throwing is slow. */
  search(call: Call, dirfd: number, path: Bytes, follow: boolean, links?: Target[]): Target | number {
    if (path === "") return -ERRNO.ENOENT;
    if (path[0] === "/") return this.searchFrom(call, AT.FDCWD, path, follow, links);
    if (dirfd !== AT.FDCWD || links) return this.searchFrom(call, call.start(dirfd), path, follow, links);
    const guessed = findByGuess(this.paths, call, path, follow);
    if (guessed) return guessed;
    const target = this.searchFrom(call, call.start(dirfd), path, follow);
    rememberWorkingFolder(call, path, typeof target === "number" ? undefined : target);
    return target;
  }

  /** `start` is the supervisor's descriptor of the folder that a relative path starts from. */
  findFrom(call: Call, start: number, path: Bytes, follow: boolean): Target {
    return found(this.searchFrom(call, start, path, follow));
  }

  private searchFrom(call: Call, start: number, path: Bytes, follow: boolean, links?: Target[]): Target | number {
    const { root, resolve, credentials } = call;
    const absolute = path[0] === "/";
    // The kernel can keep a walk inside another root only if it starts there.
    const confined = root !== undefined && absolute;
    const strays = root !== undefined && !confined;
    const from = confined ? root : start;
    const how = resolve | (confined && !(resolve & RESOLVE.BENEATH) ? RESOLVE.IN_ROOT : 0);
    // What /proc/sys holds depends on the namespaces of whoever looks.
    const byHand = (strays && CLIMBS.test(path)) || (credentials.foreign && path.startsWith("/proc/sys/"));
    const plain = byHand ? -ERRNO.EAGAIN : openPath(call, from, path, follow, how | RESOLVE.NO_SYMLINKS);
    if (plain === -ERRNO.ENOENT) return plain;
    if (plain !== -ERRNO.ELOOP && plain !== -ERRNO.EAGAIN) {
      const isSpelling = absolute && !confined && isTidy(path);
      return this.paths.describe(call.tid, call.keep(plain), isSpelling ? path : undefined);
    }
    if (!links && !strays && !path.startsWith("/proc/")) {
      const linked = openPath(call, from, path, follow, how | RESOLVE.NO_MAGICLINKS);
      const target = linked < 0 ? undefined : this.paths.describe(call.tid, call.keep(linked));
      if (target && !target.proc) return target;
    }
    return new Walk(this.paths, call, links).follow(start, path, follow);
  }

  /** What one of the thread's descriptors, or its working folder, refers to. */
  findOpen(call: Call, dirfd: number): Target {
    return this.paths.describe(call.tid, call.start(dirfd));
  }

  /** The last name of a path, which is not followed and need not exist. */
  locate(call: Call, dirfd: number, path: Bytes, pin = true): FolderEntry {
    if (path === "") fail(ERRNO.ENOENT);
    return this.locateFrom(call, path[0] === "/" ? AT.FDCWD : call.start(dirfd), path, pin);
  }

  /** Without `pin`, the target may have no descriptor, which saves two system calls. */
  locateFrom(call: Call, start: number, path: Bytes, pin = true): FolderEntry {
    let end = path.length;
    while (end > 0 && path[end - 1] === "/") end--;
    const split = end && path.lastIndexOf("/", end - 1) + 1;
    const above = end ? path.slice(0, split > 1 ? split - 1 : split) : "/";
    const folder = above ? this.findFrom(call, start, above, true) : this.paths.describe(call.tid, start);
    if (folder.stat.type !== S.IFDIR) fail(ERRNO.ENOTDIR);
    const bare = path.slice(split, end) || ".";
    const full = folder.path === undefined ? undefined : joinPath(folder.path, bare);
    const isPlain = (stat: Stat): boolean => stat.mount === folder.stat.mount && bare !== "." && bare !== "..";
    const unpinned = !pin && call.credentials.direct && !folder.proc && statAt(folder.fd, bare, AT.SYMLINK_NOFOLLOW);
    const known = unpinned && isPlain(unpinned) ? unpinned : undefined;
    const fd = known ? -1 : step(call, folder.fd, bare, folder.proc === "other");
    const place: FolderEntry = { folder, name: path.slice(split), path: full, target: undefined };
    if (fd === -ERRNO.ENOENT) return place;
    const stat = known ?? statOf(call.keep(fd));
    place.target = isPlain(stat)
      ? { fd, stat, path: full, seen: joinPath(folder.seen, bare), proc: folder.proc }
      : this.paths.describe(call.tid, fd);
    return place;
  }
}
