import type { Bytes } from "../../../evaluate/operation.ts";
import { AT, O, RESOLVE, S } from "../../../system/constants.ts";
import { setOpenFlags } from "../../../system/open.ts";
import type { Call } from "../notify/call.ts";
import { PLAIN_READ_FLAGS } from "../notify/plain-read.ts";
import type { LauncherPaths } from "./launcher-paths.ts";
import type { Target } from "./target.ts";
import { openHow } from "./walk.ts";

const REMEMBERED = 4096;

const isPlain = (call: Call, flags: number): boolean =>
  !(flags & ~PLAIN_READ_FLAGS) && !call.resolve && call.credentials.direct && call.root === undefined;

/**
 * The paths that led to a regular file, through no symlink, when they were last read. Merely opening a FIFO or a device
 * has effects, so an unknown path is first opened with O_PATH, then judged, then opened again. A path in this set is
 * opened for reading at once, and judged before the process gets the descriptor.
 */
export class RegularPaths {
  private readonly known = new Set<Bytes>();

  constructor(private readonly paths: LauncherPaths) {}

  /** Call once a read has been allowed. */
  add(call: Call, path: Bytes, flags: number, { stat, seen, proc }: Target): void {
    if (path !== seen || stat.type !== S.IFREG || proc || !isPlain(call, flags)) return;
    if (this.known.size >= REMEMBERED) this.known.clear();
    this.known.add(path);
  }

  /** Undefined if the path is not in the set, or no longer leads to a regular file. */
  open(call: Call, path: Bytes, flags: number): Target | undefined {
    if (!this.known.has(path) || !isPlain(call, flags)) return undefined;
    // O_NONBLOCK, since a process outside the run may have put a FIFO there.
    const fd = openHow(call, AT.FDCWD, path, O.CLOEXEC | O.NOCTTY | O.NONBLOCK, RESOLVE.NO_SYMLINKS);
    const target = fd < 0 ? undefined : this.paths.describe(call.tid, call.keep(fd), path);
    if (target?.stat.type !== S.IFREG || target.proc) {
      this.known.delete(path);
      return undefined;
    }
    if (!(flags & O.NONBLOCK)) setOpenFlags(fd, 0);
    target.readable = true;
    return target;
  }

  /** Call when the run gives a name to anything but a regular file. */
  clear(): void {
    this.known.clear();
  }
}
