import type { Bytes } from "../../evaluate/operation.ts";
import { AT, O, PATH_MAX, S } from "../../system/constants.ts";
import { ERRNO, Memory, syscall } from "../../system/libc.ts";
import { readLink, readProcFile } from "../../system/proc.ts";
import { type Stat, statAt } from "../../system/stat.ts";
import { NR } from "../../system/syscalls.ts";
import type { Call } from "./call.ts";
import { Fault, fail } from "./failure.ts";
import { joinPath, type Names } from "./names.ts";
import { guardProcLink, pidWithin } from "./procfs.ts";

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
}

/** A name in a folder, and what has that name now. */
export interface Place {
  folder: Target;
  /** As it was given, with any trailing slashes, which the kernel has opinions on. */
  name: Bytes;
  path: Bytes | undefined;
  target: Target | undefined;
}

const RESOLVE = { NO_MAGICLINKS: 2, NO_SYMLINKS: 4, IN_ROOT: 0x10 } as const;
const HOW_BYTES = 24;
export const MAX_SYMLINKS = 40;
const PROC_ROOT_INODE = 1;
const STICKY_AND_OPEN = 0o1002;
/** Matches a path that is not already its own resolved spelling. */
const UNTIDY = /\/\.{0,2}(\/|$)/;
const CLIMBS = /(^|\/)\.\.(\/|$)/;

const how = new Memory(HOW_BYTES);
const text = new Memory(PATH_MAX);

/** A path by which the supervisor or an errand reaches exactly the file behind a descriptor. */
export const linkTo = (fd: number): string => `/proc/self/fd/${fd}`;

export const statOf = (fd: number): Stat => {
  const stat = statAt(fd);
  if (!stat) throw new Fault("the file's filesystem does not answer");
  return stat;
};

/**
 * Resolves paths as the kernel would for the calling thread. The kernel does the whole walk wherever that gives the
 * same result for the supervisor; /proc/self and the links under it are what need a walk by hand.
 */
export class Resolver {
  constructor(private readonly names: Names) {}

  /** `links` collects the symlinks that were followed. */
  find(call: Call, dirfd: number, path: Bytes, follow: boolean, links?: Target[]): Target {
    if (path === "") fail(ERRNO.ENOENT);
    return this.findFrom(call, path[0] === "/" ? AT.FDCWD : call.start(dirfd), path, follow, links);
  }

  /** `start` is the supervisor's descriptor of the folder that a relative path starts from. */
  findFrom(call: Call, start: number, path: Bytes, follow: boolean, links?: Target[]): Target {
    const { root, persona } = call;
    const absolute = path[0] === "/";
    const confined = root !== undefined && absolute;
    const strays = root !== undefined && !absolute;
    // What /proc/sys holds depends on the namespaces of whoever looks.
    if ((strays && CLIMBS.test(path)) || (persona.foreign && path.startsWith("/proc/sys/"))) {
      return this.walk(call, start, path, follow, links);
    }
    const from = confined ? root : start;
    const scope = confined ? RESOLVE.IN_ROOT : 0;
    const plain = openPath(call, from, path, follow, scope | RESOLVE.NO_SYMLINKS);
    if (plain !== -ERRNO.ELOOP && plain !== -ERRNO.EAGAIN) {
      const isSpelling = absolute && !confined && !UNTIDY.test(path);
      return this.describe(call.tid, call.keep(plain), isSpelling ? path : undefined);
    }
    if (!links && !strays && !path.startsWith("/proc/")) {
      const linked = openPath(call, from, path, follow, scope | RESOLVE.NO_MAGICLINKS);
      const target = linked < 0 ? undefined : this.describe(call.tid, call.keep(linked));
      if (target && !target.proc) return target;
    }
    return this.walk(call, start, path, follow, links);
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
    const fd = this.step(call, folder.fd, bare, folder.proc === "other");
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
    };
  }

  private step(call: Call, folder: number, name: Bytes, inside: boolean, flags: number = O.NOFOLLOW): number {
    const how = O.PATH | O.CLOEXEC | flags;
    if (inside) return call.persona.performInside(NR.openat, folder, text.setString(name), how);
    return call.persona.look(NR.openat, folder, text.setString(name), how);
  }

  private walk(call: Call, start: number, path: Bytes, follow: boolean, links?: Target[]): Target {
    const root = call.root ?? call.keep(openPath(call, AT.FDCWD, "/", true, 0));
    const at = (fd: number, own = false) => {
      const stat = statOf(fd);
      return { fd, stat, own, proc: this.names.isProc(fd, stat) };
    };
    const top = at(root);
    let here = path[0] === "/" ? top : at(start);
    const left = components(path);
    for (let followed = 0, name = left.pop(); name !== undefined; name = left.pop()) {
      if (name === "/") here = top;
      else if (name === "" && here.stat.type !== S.IFDIR) fail(ERRNO.ENOTDIR);
      if (name === "/" || name === "") continue;
      if (name === ".." && here.stat.id === top.stat.id && here.stat.mount === top.stat.mount) continue;
      call.crossedProc ||= here.proc;
      const inProcRoot = here.proc && here.stat.inode === PROC_ROOT_INODE;
      if (inProcRoot && (name === "self" || name === "thread-self") && (follow || left.length)) {
        const { pid, tid } = pidWithin(call, here.fd, here.stat);
        here = at(call.keep(ownStep(here.fd, name === "self" ? `${pid}` : `${pid}/task/${tid}`)), true);
        continue;
      }
      const own = here.own && name !== "..";
      const next = at(call.keep(own ? ownStep(here.fd, name) : this.step(call, here.fd, name, here.proc)));
      if (next.stat.type !== S.IFLNK || (!follow && !left.length)) {
        here = { ...next, own: own && next.stat.mount === here.stat.mount };
        continue;
      }
      if (++followed > MAX_SYMLINKS) fail(ERRNO.ELOOP);
      if (next.proc && !inProcRoot) {
        if (!own) guardProcLink(this.describe(call.tid, next.fd));
        here = at(call.keep(own ? ownStep(here.fd, name, 0) : this.step(call, here.fd, name, true, 0)));
        continue;
      }
      links?.push(this.describe(call.tid, next.fd));
      left.push(...components(linkText(call, here.stat, next, !left.length)));
    }
    const target = this.describe(call.tid, here.fd);
    return here.own && target.proc ? { ...target, proc: "self" } : target;
  }
}

function openPath(call: Call, from: number, path: Bytes, follow: boolean, resolve: number): number {
  how.u32[0] = O.PATH | O.CLOEXEC | (follow ? 0 : O.NOFOLLOW);
  how.u32[4] = resolve;
  return call.persona.look(NR.openat2, from, text.setString(path), how.address, HOW_BYTES);
}

/** A process may always look at its own entries, which an errand with its credentials may not. */
function ownStep(folder: number, name: Bytes, flags: number = O.NOFOLLOW): number {
  return syscall(NR.openat, folder, text.setString(name), O.PATH | O.CLOEXEC | flags);
}

/** Last first. A leading slash is "/", and a trailing one is "", which asks for a folder. */
function components(path: Bytes): Bytes[] {
  const names = path.split("/").filter(Boolean);
  return [...(path[0] === "/" ? ["/"] : []), ...names, ...(path.endsWith("/") ? [""] : [])].reverse();
}

/** The text of a symlink, unless the kernel's `protected_symlinks` forbids following it. */
export function linkText(call: Call, folder: Stat, link: { fd: number; stat: Stat }, last: boolean): Bytes {
  const planted =
    (folder.mode & STICKY_AND_OPEN) === STICKY_AND_OPEN && ![call.persona.uid, folder.uid].includes(link.stat.uid);
  if (last && planted && readProcFile("/proc/sys/fs/protected_symlinks") !== "0\n") fail(ERRNO.EACCES);
  return readLink("", link.fd) || fail(ERRNO.ENOENT);
}
