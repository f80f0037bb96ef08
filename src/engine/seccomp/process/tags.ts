import { RLIMIT_LOCKS } from "../../../system/constants.ts";
import { readCredentials } from "../../../system/credentials.ts";
import { ERRNO } from "../../../system/libc.ts";
import { softLimitOf } from "../../../system/limits.ts";
import { lockLimitStep, setLockLimit } from "../../../system/lock-limit.ts";
import { SyscallProcess } from "../../../system/syscall-process.ts";
import { NR } from "../../../system/syscalls.ts";
import { holdsCapabilities } from "./credentials.ts";

/**
 * A tag is a number on a process that the kernel copies at fork: its soft RLIMIT_LOCKS, which the filter keeps it from
 * changing. Root in a container lacks CAP_SYS_RESOURCE, so for a process that took another uid it reads the limit from
 * /proc, and sets it from a `SyscallProcess` with that uid.
 */
export class Tags {
  private readonly privileged = holdsCapabilities();

  /** 0 for a thread that is gone or out of reach. */
  read(tid: number): number {
    return (tid > 0 && softLimitOf(tid, RLIMIT_LOCKS, this.privileged)) || 0;
  }

  /** Fails only for a process whose real, effective and saved ids differ, as between two calls of `seteuid`. */
  write(pid: number, tag: number): boolean {
    if (setLockLimit(pid, tag) !== -ERRNO.EPERM) return true;
    const { uids: [uid = 0] = [], gids: [gid = 0] = [] } = readCredentials(pid) ?? {};
    const becoming = [
      [NR.setresgid, gid, -1, -1],
      [NR.setresuid, uid, -1, -1],
    ];
    return new SyscallProcess(becoming, lockLimitStep(pid, tag)).finish() === 0;
  }
}
