import type { Bytes } from "../../evaluate/operation.ts";
import { AT, F, O, S } from "../../system/constants.ts";
import { syscall } from "../../system/libc.ts";
import { NR } from "../../system/syscalls.ts";
import type { Call } from "./call.ts";
import { RESOLVE } from "./numbers.ts";
import type { Resolver, Target } from "./resolve.ts";
import { openHow } from "./walk.ts";

const REMEMBERED = 4096;
/** The flags that a read may have and still take the short way. */
const PLAIN = O.CLOEXEC | O.NOCTTY | O.NONBLOCK | O.NOFOLLOW | O.LARGEFILE;

const isPlain = (call: Call, flags: number): boolean =>
  !(flags & ~PLAIN) && !call.resolve && call.persona.direct && call.root === undefined;

/**
 * The paths that led straight to a regular file when they were last read. Merely opening a FIFO or a device has effects,
 * so any other path is pinned, judged and opened in turn. These are opened at once, and judged before the handing over.
 */
export class FamiliarFiles {
  private readonly paths = new Set<Bytes>();

  constructor(private readonly resolver: Resolver) {}

  /** Call once a read has been allowed. */
  note(call: Call, path: Bytes, flags: number, { stat, seen, proc }: Target): void {
    if (path !== seen || stat.type !== S.IFREG || proc || !isPlain(call, flags)) return;
    if (this.paths.size >= REMEMBERED) this.paths.clear();
    this.paths.add(path);
  }

  /** Undefined if the long way must be taken. */
  open(call: Call, path: Bytes, flags: number): Target | undefined {
    if (!this.paths.has(path) || !isPlain(call, flags)) return undefined;
    // A process outside the run may have put a FIFO there.
    const fd = openHow(call, AT.FDCWD, path, O.CLOEXEC | O.NOCTTY | O.NONBLOCK, RESOLVE.NO_SYMLINKS);
    const target = fd < 0 ? undefined : this.resolver.describe(call.tid, call.keep(fd), path);
    if (target?.stat.type !== S.IFREG || target.proc) {
      this.paths.delete(path);
      return undefined;
    }
    if (!(flags & O.NONBLOCK)) syscall(NR.fcntl, fd, F.SETFL, 0);
    target.readable = true;
    return target;
  }

  /** Call when the run gives a name to anything but a regular file. */
  clear(): void {
    this.paths.clear();
  }
}
