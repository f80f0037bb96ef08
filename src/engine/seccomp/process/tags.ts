import { RLIMIT_LOCKS } from "../../../system/constants.ts";
import { check, ERRNO, Memory, syscall } from "../../../system/libc.ts";
import { softLimitOf } from "../../../system/limits.ts";
import { SyscallProcess } from "../../../system/syscall-process.ts";
import { NR } from "../../../system/syscalls.ts";
import { holdsCapabilities, readCredentials } from "./credentials.ts";

/**
 * A tag is a number on a process that the kernel copies at fork: its soft RLIMIT_LOCKS, which the filter keeps it from
 * changing. Root in a container lacks CAP_SYS_RESOURCE, so for a process that took another uid it reads the limit from
 * /proc, and sets it from a `SyscallProcess` with that uid.
 */
export class Tags {
  /** The soft limit, then the hard one, which all of the run shares with the supervisor. */
  private readonly limit = new Memory(16);
  private readonly privileged = holdsCapabilities();

  constructor() {
    check(syscall(NR.prlimit64, 0, RLIMIT_LOCKS, 0, this.limit.address), "prlimit");
  }

  /** 0 for a thread that is gone or out of reach. */
  read(tid: number): number {
    return (tid > 0 && softLimitOf(tid, RLIMIT_LOCKS, this.privileged)) || 0;
  }

  /** Fails only for a process whose real, effective and saved ids differ, as between two calls of `seteuid`. */
  write(pid: number, tag: number): boolean {
    this.limit.set64(0, tag);
    const { address } = this.limit;
    if (syscall(NR.prlimit64, pid, RLIMIT_LOCKS, address, 0) !== -ERRNO.EPERM) return true;
    const { uids: [uid = 0] = [], gids: [gid = 0] = [] } = readCredentials(pid) ?? {};
    const becoming = [
      [NR.setresgid, gid, -1, -1],
      [NR.setresuid, uid, -1, -1],
    ];
    return new SyscallProcess(becoming, [NR.prlimit64, pid, RLIMIT_LOCKS, address, 0]).finish() === 0;
  }
}
