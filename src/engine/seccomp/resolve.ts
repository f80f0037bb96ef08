import type { Bytes } from "../../evaluate/operation.ts";
import { AT, S } from "../../system/constants.ts";
import { ERRNO } from "../../system/libc.ts";
import type { Stat } from "../../system/stat.ts";
import type { Call } from "./call.ts";
import { fail, statOf } from "./failure.ts";
import { joinPath, type Names } from "./names.ts";
import { RESOLVE } from "./numbers.ts";
import { openPath, step, Walk } from "./walk.ts";

/** A file that a path led to, pinned by a descriptor that its call owns. */
export interface Target {
  fd: number;
  stat: Stat;
  /** As the launcher sees it, if it can. */
  path: Bytes | undefined;
  /** As its own mount namespace sees it. */
  seen: Bytes;
  /** On procfs: whether it was reached through `self`, and so is the caller's own. */
  proc?: "self" | "other";
  /** The descriptor is open for reading, and can be handed over as it is. */
  readable?: boolean;
}

/** A name in a folder, and what has that name now. */
export interface Place {
  folder: Target;
  /** As it was given, with any trailing slashes, which the kernel has opinions on. */
  name: Bytes;
  path: Bytes | undefined;
  target: Target | undefined;
}

/** Matches a path that is not already its own resolved spelling. */
const UNTIDY = /\/\.{0,2}(\/|$)/;
const CLIMBS = /(^|\/)\.\.(\/|$)/;

/** A path by which the supervisor or an errand reaches exactly the file behind a descriptor. */
export const linkTo = (fd: number): string => `/proc/self/fd/${fd}`;

const found = (result: Target | number): Target => (typeof result === "number" ? fail(-result) : result);

/**
 * Resolves paths as the kernel would for the calling thread. The kernel does the whole walk wherever that gives the
 * same result for the supervisor; /proc/self and the links under it are what need a walk by hand.
 */
export class Resolver {
  constructor(readonly names: Names) {}

  /** `links` collects the symlinks that were followed. */
  find(call: Call, dirfd: number, path: Bytes, follow: boolean, links?: Target[]): Target {
    return found(this.search(call, dirfd, path, follow, links));
  }

  /** As `find`, but may return a negative errno. Half of a compiler's opens fail, and throwing is slow. */
  search(call: Call, dirfd: number, path: Bytes, follow: boolean, links?: Target[]): Target | number {
    if (path === "") return -ERRNO.ENOENT;
    return this.searchFrom(call, path[0] === "/" ? AT.FDCWD : call.start(dirfd), path, follow, links);
  }

  /** `start` is the supervisor's descriptor of the folder that a relative path starts from. */
  findFrom(call: Call, start: number, path: Bytes, follow: boolean): Target {
    return found(this.searchFrom(call, start, path, follow));
  }

  private searchFrom(call: Call, start: number, path: Bytes, follow: boolean, links?: Target[]): Target | number {
    const { root, resolve, persona } = call;
    const absolute = path[0] === "/";
    // The kernel can keep a walk inside another root only if it starts there.
    const confined = root !== undefined && absolute;
    const strays = root !== undefined && !confined;
    const from = confined ? root : start;
    const how = resolve | (confined && !(resolve & RESOLVE.BENEATH) ? RESOLVE.IN_ROOT : 0);
    // What /proc/sys holds depends on the namespaces of whoever looks.
    const byHand = (strays && CLIMBS.test(path)) || (persona.foreign && path.startsWith("/proc/sys/"));
    const plain = byHand ? -ERRNO.EAGAIN : openPath(call, from, path, follow, how | RESOLVE.NO_SYMLINKS);
    if (plain === -ERRNO.ENOENT) return plain;
    if (plain !== -ERRNO.ELOOP && plain !== -ERRNO.EAGAIN) {
      const isSpelling = absolute && !confined && !UNTIDY.test(path);
      return this.describe(call.tid, call.keep(plain), isSpelling ? path : undefined);
    }
    if (!links && !strays && !path.startsWith("/proc/")) {
      const linked = openPath(call, from, path, follow, how | RESOLVE.NO_MAGICLINKS);
      const target = linked < 0 ? undefined : this.describe(call.tid, call.keep(linked));
      if (target && !target.proc) return target;
    }
    return new Walk(this, call, links).follow(start, path, follow);
  }

  /** What one of the thread's descriptors, or its working folder, refers to. */
  findOpen(call: Call, dirfd: number): Target {
    return this.describe(call.tid, call.start(dirfd));
  }

  /** The last name of a path, which is not followed and need not exist. */
  locate(call: Call, dirfd: number, path: Bytes): Place {
    if (path === "") fail(ERRNO.ENOENT);
    return this.locateFrom(call, path[0] === "/" ? AT.FDCWD : call.start(dirfd), path);
  }

  locateFrom(call: Call, start: number, path: Bytes): Place {
    let end = path.length;
    while (end > 0 && path[end - 1] === "/") end--;
    const split = end && path.lastIndexOf("/", end - 1) + 1;
    const above = end ? path.slice(0, split > 1 ? split - 1 : split) : "/";
    const folder = above ? this.findFrom(call, start, above, true) : this.describe(call.tid, start);
    if (folder.stat.type !== S.IFDIR) fail(ERRNO.ENOTDIR);
    const bare = path.slice(split, end) || ".";
    const full = folder.path === undefined ? undefined : joinPath(folder.path, bare);
    const fd = step(call, folder.fd, bare, folder.proc === "other");
    const place: Place = { folder, name: path.slice(split), path: full, target: undefined };
    if (fd === -ERRNO.ENOENT) return place;
    const stat = statOf(call.keep(fd));
    const inFolder = stat.mount === folder.stat.mount && bare !== "." && bare !== "..";
    place.target = inFolder
      ? { fd, stat, path: full, seen: joinPath(folder.seen, bare), proc: folder.proc }
      : this.describe(call.tid, fd);
    return place;
  }

  describe(tid: number, fd: number, spelling?: Bytes): Target {
    const { names } = this;
    const stat = statOf(fd);
    const seen = spelling ?? names.seen(fd, stat);
    return {
      fd,
      stat,
      seen,
      path: names.translate(fd, stat, seen, tid),
      proc: names.isProc(fd, stat) ? "other" : undefined,
      readable: false,
    };
  }
}
