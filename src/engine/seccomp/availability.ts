import { kernelIsAtLeast } from "../../system/kernel.ts";
import { ERRNO, SystemError } from "../../system/libc.ts";
import { hardLockLimit } from "../../system/lock-limit.ts";
import { copyFromThread } from "../../system/other-process.ts";
import { pidfdGetfd } from "../../system/pidfd.ts";
import { readProcFile } from "../../system/proc.ts";
import { checkUserNotification } from "../../system/seccomp-listener.ts";
import { EngineUnavailable, type HeldProcess } from "../engine.ts";

export function requireKernel(): void {
  if (!kernelIsAtLeast(5, 14)) throw new EngineUnavailable("it needs Linux 5.14 or later", "upgrade the kernel");
  const available = checkUserNotification();
  if (available < 0) {
    const { message } = new SystemError(-available, "the kernel has no seccomp user notification");
    throw new EngineUnavailable(message, "use a kernel built with CONFIG_SECCOMP_FILTER");
  }
  if (!readProcFile("/proc/self/stat")?.startsWith(`${process.pid} `)) {
    throw new EngineUnavailable("/proc does not show this pid namespace", "mount a procfs of this namespace on /proc");
  }
  // A bad descriptor is all that is wrong with this call, unless a container's profile forbids it.
  if (pidfdGetfd(-1, 0) !== -ERRNO.EBADF) {
    throw new EngineUnavailable(
      "the system call pidfd_getfd is not allowed",
      "start the container with `--cap-add SYS_PTRACE`",
    );
  }
  if (hardLockLimit() < 2n ** 53n) {
    throw new EngineUnavailable(
      "the hard limit on file locks is not unlimited",
      "remove `locks` from /etc/security/limits.conf",
    );
  }
}

/** The supervisor reads the memory of the run's processes, which takes the right to trace them. */
export function requireReach({ pid }: HeldProcess): void {
  // Reading an address that is not mapped gets as far as EFAULT only with that right.
  const result = copyFromThread(pid, 0, 0, 1);
  if (result === -ERRNO.EFAULT) return;
  const { message } = new SystemError(-result, "the supervisor cannot read the command's memory");
  throw new EngineUnavailable(message, "set kernel.yama.ptrace_scope to 1, or give the container CAP_SYS_PTRACE");
}
