import type { Bytes } from "../../../evaluate/operation.ts";
import { AT, O, OPEN_HOW_BYTES, PATH_MAX, RESOLVE, S } from "../../../system/constants.ts";
import { ERRNO, Memory } from "../../../system/libc.ts";
import { encodeOpenHow, openAt } from "../../../system/open.ts";
import { readLink, readProcFile } from "../../../system/proc.ts";
import type { Stat } from "../../../system/stat.ts";
import { NR } from "../../../system/syscalls.ts";
import { fail, statOf } from "../failure.ts";
import type { Call } from "../notify/call.ts";
import type { LauncherPaths } from "./launcher-paths.ts";
import { guardProcLink, pidWithin } from "./procfs.ts";
import type { Target } from "./target.ts";

export const MAX_SYMLINKS = 40;
const PROC_ROOT_INODE = 1;
const STICKY_AND_OPEN = 0o1002;

const text = new Memory(PATH_MAX);

/** Has the kernel walk a whole path. */
export function openPath(call: Call, from: number, path: Bytes, follow: boolean, resolve: number): number {
  return openHow(call, from, path, O.PATH | O.CLOEXEC | (follow ? 0 : O.NOFOLLOW), resolve);
}

export function openHow(call: Call, from: number, path: Bytes, flags: number, resolve: number): number {
  return call.credentials.look(NR.openat2, from, text.setString(path), encodeOpenHow(flags, resolve), OPEN_HOW_BYTES);
}

/** Looks up one name. In procfs, what is there and who may see it depend on the caller's namespaces. */
export function step(call: Call, folder: number, name: Bytes, inProc: boolean, flags: number = O.NOFOLLOW): number {
  const pinning = O.PATH | O.CLOEXEC | flags;
  const { credentials } = call;
  if (!inProc) return credentials.look(NR.openat, folder, text.setString(name), pinning);
  if (flags & O.NOFOLLOW) return credentials.performInside(NR.openat, folder, text.setString(name), pinning);
  return credentials.inspect(NR.openat, folder, text.setString(name), pinning);
}

/** The text of a symlink, unless the kernel's `protected_symlinks` forbids following it. */
export function linkText(call: Call, folder: Stat, link: { fd: number; stat: Stat }, last: boolean): Bytes {
  const exposed = (folder.mode & STICKY_AND_OPEN) === STICKY_AND_OPEN;
  const planted = exposed && ![call.credentials.uid, folder.uid].includes(link.stat.uid);
  if (last && planted && readProcFile("/proc/sys/fs/protected_symlinks") !== "0\n") fail(ERRNO.EACCES);
  return readLink("", link.fd) || fail(ERRNO.ENOENT);
}

/** The names on a path, last first. A leading slash gives "/", and a trailing one gives "", which asks for a folder. */
function components(path: Bytes): Bytes[] {
  const names = path.split("/").filter(Boolean);
  return [...(path[0] === "/" ? ["/"] : []), ...names, ...(path.endsWith("/") ? [""] : [])].reverse();
}

interface Position {
  fd: number;
  stat: Stat;
  proc: boolean;
  /** Under /proc/self. A process may always look there, which a `SyscallProcess` with its credentials may not. */
  own: boolean;
}

/** Follows a path one name at a time, as the kernel would for the calling thread. */
export class Walk {
  private readonly top: Position;
  private left: Bytes[] = [];
  private followed = 0;

  constructor(
    private readonly paths: LauncherPaths,
    private readonly call: Call,
    private readonly links: Target[] | undefined,
  ) {
    this.top = this.at(call.root ?? call.keep(openPath(call, AT.FDCWD, "/", true, 0)));
  }

  follow(start: number, path: Bytes, followsLast: boolean): Target {
    let here = path[0] === "/" ? this.top : this.at(start);
    this.left = components(path);
    for (let name = this.left.pop(); name !== undefined; name = this.left.pop()) {
      const next = this.advance(here, name, followsLast || this.left.length > 0);
      if (this.call.resolve & RESOLVE.NO_XDEV && next.stat.mount !== here.stat.mount) fail(ERRNO.EXDEV);
      here = next;
    }
    const target = this.paths.describe(this.call.tid, here.fd);
    return here.own && target.proc ? { ...target, proc: "self" } : target;
  }

  private advance(here: Position, name: Bytes, follows: boolean): Position {
    const { call, top } = this;
    if (name === "") return here.stat.type === S.IFDIR ? here : fail(ERRNO.ENOTDIR);
    if (name === "/" || (name === ".." && here.stat.id === top.stat.id && here.stat.mount === top.stat.mount)) {
      return call.resolve & RESOLVE.BENEATH ? fail(ERRNO.EXDEV) : top;
    }
    call.crossedProc ||= here.proc;
    const next = this.enter(here, name, O.NOFOLLOW);
    if (next.stat.type !== S.IFLNK || !follows) return next;
    if (++this.followed > MAX_SYMLINKS || call.resolve & RESOLVE.NO_SYMLINKS) fail(ERRNO.ELOOP);
    const inProcRoot = here.proc && here.stat.inode === PROC_ROOT_INODE;
    if (inProcRoot && (name === "self" || name === "thread-self")) {
      const { pid, tid } = pidWithin(call, here.fd, here.stat);
      return this.enter({ ...here, own: true }, name === "self" ? `${pid}` : `${pid}/task/${tid}`, O.NOFOLLOW);
    }
    if (next.proc && !inProcRoot) return this.jump(here, name, next);
    this.links?.push(this.paths.describe(call.tid, next.fd));
    this.left.push(...components(linkText(call, here.stat, next, this.left.length === 0)));
    return here;
  }

  /** A link such as /proc/PID/fd/N leads straight to a file, whatever its text says. */
  private jump(here: Position, name: Bytes, link: Position): Position {
    const { resolve, tid } = this.call;
    if (resolve & RESOLVE.NO_MAGICLINKS) fail(ERRNO.ELOOP);
    if (resolve & (RESOLVE.BENEATH | RESOLVE.IN_ROOT)) fail(ERRNO.EXDEV);
    guardProcLink(this.paths.describe(tid, link.fd));
    return { ...this.enter(here, name, 0), own: false };
  }

  private enter(here: Position, name: Bytes, flags: number): Position {
    const { call } = this;
    const own = here.own && name !== "..";
    const fd = own ? openAt(here.fd, name, O.PATH | O.CLOEXEC | flags) : step(call, here.fd, name, here.proc, flags);
    const spot = this.at(call.keep(fd));
    spot.own = own && spot.stat.mount === here.stat.mount;
    return spot;
  }

  private at(fd: number): Position {
    const stat = statOf(fd);
    return { fd, stat, proc: this.paths.isProc(fd, stat), own: false };
  }
}
