import type { Bytes } from "../../../evaluate/operation.ts";
import { AT, O, S } from "../../../system/constants.ts";
import { openFlagsOf } from "../../../system/descriptors.ts";
import { close, ERRNO } from "../../../system/libc.ts";
import { RLIMIT, softLimitOf } from "../../../system/limits.ts";
import { signalThread } from "../../../system/other-process.ts";
import { SIGNAL } from "../../../system/signals.ts";
import { NR } from "../../../system/syscalls.ts";
import { fail, must, waitForLease } from "../failure.ts";
import { guardSupervisorEntry } from "../files/procfs.ts";
import { EXECUTABLE } from "../files/records.ts";
import { linkTo, type Target } from "../files/target.ts";
import type { Call } from "../notify/call.ts";
import { readString } from "../process/memory.ts";
import { isWritable } from "./open.ts";
import type { Parts } from "./parts.ts";

type Needs = Pick<Parts, "paths" | "resolver" | "records" | "judge">;

// Calls that change a file without opening it. Each comes in several spellings, by path and by descriptor, and
// is made in one, through the link to the file that was judged.

const XATTR = { nameBytes: 256, valueBytes: 65536, acl: "system.posix_acl_access" } as const;

export function byPath(run: Needs, call: Call, dirfd: number, path: Bytes, flags = 0): Target {
  if (flags & ~(AT.SYMLINK_NOFOLLOW | AT.EMPTY_PATH)) fail(ERRNO.EINVAL);
  if (path === "" && flags & AT.EMPTY_PATH) return run.resolver.findOpen(call, dirfd);
  return run.resolver.find(call, dirfd, path, !(flags & AT.SYMLINK_NOFOLLOW));
}

export function byDescriptor(run: Needs, call: Call, fd: number): Target {
  const copy = call.descriptor(fd);
  if (openFlagsOf(copy) & O.PATH) fail(ERRNO.EBADF);
  return run.paths.describe(call.tid, copy);
}

/** `makesProgram`: the change could turn the file into another program, or into one at all. */
function change(run: Needs, call: Call, target: Target, makesProgram: boolean, make: (link: number) => number): number {
  const perform = (): number => {
    call.confirm();
    return make(call.pin(linkTo(target.fd)));
  };
  if (target.proc) guardSupervisorEntry(target, true);
  const file = run.records.refer(isWritable(target) ? target : { ...target, path: undefined });
  const after = (): void => {
    const stat = run.records.changed(target);
    if (makesProgram && stat.type === S.IFREG) run.records.mark(call.tracee, stat);
  };
  return run.judge.carryOut(call, { operation: { op: "change", file }, perform, after });
}

export function truncate(run: Needs, call: Call, target: Target, length: number): number {
  const { credentials, tracee, tid } = call;
  return change(run, call, target, true, (link) => {
    if (target.stat.type === S.IFREG) {
      // `truncate` has no flag that keeps it from waiting for a lease.
      const opened = credentials.perform(NR.openat, AT.FDCWD, link, O.WRONLY | O.NONBLOCK | O.CLOEXEC);
      if (opened === -ERRNO.EAGAIN) waitForLease();
      if (opened >= 0) close(opened);
      if (length > Math.max(target.stat.size, softLimitOf(tid, RLIMIT.FSIZE) ?? 0)) {
        must(opened);
        signalThread(tracee.pid, tid, SIGNAL.SIGXFSZ);
        return -ERRNO.EFBIG;
      }
    }
    return credentials.perform(NR.truncate, link, length);
  });
}

export function chmod(run: Needs, call: Call, target: Target, mode: number): number {
  if (target.stat.type === S.IFLNK) fail(ERRNO.EOPNOTSUPP);
  const wasProgram = Boolean(target.stat.mode & EXECUTABLE);
  return change(run, call, target, !wasProgram, (link) => call.credentials.perform(NR.fchmodat, AT.FDCWD, link, mode));
}

/** The ids are numbered as in the caller's user namespace. */
export function chown(run: Needs, call: Call, target: Target, uid: number, gid: number): number {
  return change(run, call, target, false, (link) =>
    call.credentials.performInside(NR.fchownat, AT.FDCWD, link, uid, gid, 0),
  );
}

/** Each of the three calls has its own struct of times, which argument `index` points to. */
export function setTimes(
  run: Needs,
  call: Call,
  target: Target,
  by: "utime" | "utimes" | "utimensat",
  index: number,
): number {
  const { credentials } = call;
  const times = call.copy(index, by === "utime" ? 16 : 32);
  return change(run, call, target, false, (link) =>
    by === "utimensat"
      ? credentials.perform(NR.utimensat, AT.FDCWD, link, times, 0)
      : credentials.perform(NR[by], link, times),
  );
}

const attributeName = (call: Call): Bytes => readString(call.tid, call.long(1), XATTR.nameBytes, ERRNO.ERANGE);

export function setAttribute(run: Needs, call: Call, target: Target): number {
  const [name, size] = [attributeName(call), call.long(3)];
  if (size < 0 || size > XATTR.valueBytes) fail(ERRNO.E2BIG);
  const value = call.copy(2, size);
  return change(run, call, target, name === XATTR.acl, (link) =>
    call.credentials.performInside(NR.setxattr, link, call.pin(name), value, size, call.int(4)),
  );
}

export function removeAttribute(run: Needs, call: Call, target: Target): number {
  const name = attributeName(call);
  return change(run, call, target, false, (link) => call.credentials.perform(NR.removexattr, link, call.pin(name)));
}

/** The ioctls of `chattr`, which work on a file that is open only for reading. */
export function setFlags(run: Needs, call: Call, structBytes: number): number {
  const target = byDescriptor(run, call, call.int(0));
  const flags = call.copy(2, structBytes);
  return change(run, call, target, false, () => call.credentials.perform(NR.ioctl, target.fd, call.int(1), flags));
}
