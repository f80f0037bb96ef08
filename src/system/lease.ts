import { constants } from "node:os";
import { AT, F, O } from "./constants.ts";
import { attempt, close, ERRNO, syscall } from "./libc.ts";
import { NR } from "./syscalls.ts";

const F_SETSIG = 10;
const LEASE = { writing: 0, anything: 1 } as const;

/**
 * Whether any process has the regular file behind the O_PATH descriptor `fd` open or mapped, found by asking for
 * a lease. Undefined where none can be had, as on another user's file.
 */
export function isOpenFor(fd: number, purpose: keyof typeof LEASE): boolean | undefined {
  const reopened = attempt("openat", AT.FDCWD, `/proc/self/fd/${fd}`, O.RDONLY | O.NONBLOCK | O.CLOEXEC);
  if (reopened < 0) return undefined;
  // Someone may break the lease in the moment that it lasts, and the usual signal for that is fatal.
  syscall(NR.fcntl, reopened, F_SETSIG, constants.signals.SIGURG);
  const result = syscall(NR.fcntl, reopened, F.SETLEASE, LEASE[purpose]);
  close(reopened);
  return result === 0 ? false : result === -ERRNO.EAGAIN ? true : undefined;
}
