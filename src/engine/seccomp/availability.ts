import { RLIMIT_LOCKS } from "../../system/constants.ts";
import { kernelIsAtLeast } from "../../system/kernel.ts";
import { attempt, ERRNO, SystemError } from "../../system/libc.ts";
import { readProcFile } from "../../system/proc.ts";
import { EngineUnavailable, type HeldProcess } from "../engine.ts";

const SECCOMP_GET_ACTION_AVAIL = 2;
const RET_USER_NOTIF = 0x7fc00000;

export function requireKernel(): void {
  if (!kernelIsAtLeast(5, 14)) throw new EngineUnavailable("it needs Linux 5.14 or later", "upgrade the kernel");
  const available = attempt("seccomp", SECCOMP_GET_ACTION_AVAIL, 0, Uint32Array.of(RET_USER_NOTIF));
  if (available < 0) {
    const { message } = new SystemError(-available, "the kernel has no seccomp user notification");
    throw new EngineUnavailable(message, "use a kernel built with CONFIG_SECCOMP_FILTER");
  }
  if (!readProcFile("/proc/self/stat")?.startsWith(`${process.pid} `)) {
    throw new EngineUnavailable("/proc does not show this pid namespace", "mount a procfs of this namespace on /proc");
  }
  // A bad descriptor is all that is wrong with this call, unless a container's profile forbids it.
  if (attempt("pidfd_getfd", -1, 0, 0) !== -ERRNO.EBADF) {
    throw new EngineUnavailable(
      "the system call pidfd_getfd is not allowed",
      "start the container with `--cap-add SYS_PTRACE`",
    );
  }
  const limit = new BigUint64Array(2);
  attempt("prlimit64", 0, RLIMIT_LOCKS, 0, limit);
  if ((limit[1] as bigint) < 2n ** 53n) {
    throw new EngineUnavailable(
      "the hard limit on file locks is not unlimited",
      "remove `locks` from /etc/security/limits.conf",
    );
  }
}

/** The supervisor reads the memory of the run's processes, which takes the right to trace them. */
export function requireReach({ pid }: HeldProcess): void {
  // Reading an address that is not mapped gets as far as EFAULT only with that right.
  const vector = BigUint64Array.of(0n, 1n);
  const result = attempt("process_vm_readv", pid, vector, 1, vector, 1, 0);
  if (result === -ERRNO.EFAULT) return;
  const { message } = new SystemError(-result, "the supervisor cannot read the command's memory");
  throw new EngineUnavailable(message, "set kernel.yama.ptrace_scope to 1, or give the container CAP_SYS_PTRACE");
}
