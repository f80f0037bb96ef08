import { O, POLL } from "./constants.ts";
import { attempt, close, Memory, syscall } from "./libc.ts";
import { SIGNAL } from "./signals.ts";
import { NR } from "./syscalls.ts";

// Each of these returns a negative errno on failure. New descriptors are close-on-exec.

const PIDFD_THREAD = O.EXCL;

export function pidfdOpen(pid: number): number {
  return syscall(NR.pidfd_open, pid);
}

/** For any thread, with its own table of descriptors. It fails before Linux 6.9. */
export function pidfdOpenThread(tid: number): number {
  return syscall(NR.pidfd_open, tid, PIDFD_THREAD);
}

/** A copy of the process's descriptor `fd`. */
export function pidfdGetfd(pidfd: number, fd: number): number {
  return syscall(NR.pidfd_getfd, pidfd, fd);
}

export function pidfdSignal(pidfd: number, signal: number): number {
  return syscall(NR.pidfd_send_signal, pidfd, signal);
}

/** A `pollfd`, then a `timespec`. */
const pollArguments = new Memory(24);

/** The `POLL` events that `fd` has, waiting up to `timeoutMs` for one of `events`. */
export function pollOne(fd: number, events: number, timeoutMs = 0): number {
  pollArguments.i32[0] = fd;
  pollArguments.i32[1] = events;
  pollArguments.set64(8, Math.floor(timeoutMs / 1000));
  pollArguments.set64(16, Math.round((timeoutMs % 1000) * 1e6));
  return syscall(NR.ppoll, pollArguments.address, 1, pollArguments.address + 8) > 0
    ? (pollArguments.u32[1] as number) >>> 16
    : 0;
}

/** Waits until any of the descriptors can be read or has ended, and says which. A negative one is left out. */
export function waitUntilReadable(fds: number[], timeoutSeconds?: bigint): boolean[] {
  const polled = new Int32Array(fds.flatMap((fd) => [fd, POLL.IN]));
  attempt("ppoll", polled, fds.length, timeoutSeconds ? BigInt64Array.of(timeoutSeconds, 0n) : 0);
  return fds.map((_, at) => polled[2 * at + 1] >>> 16 !== 0);
}

/** True once every thread of the process has ended, whether or not it has been reaped. */
export function hasExited(pidfd: number, timeoutMs = 0): boolean {
  return pollOne(pidfd, POLL.IN, timeoutMs) !== 0;
}

const PIDFD_GET_INFO = 0xc040ff0b;
const INFO_EXIT = 1 << 3;
/** The index of `exit_code` among the 32-bit words of `struct pidfd_info`. */
const EXIT_CODE = 15;
const info = new Memory(64);

/** The wait status of a process that has been reaped, which the kernel keeps from Linux 6.15. */
export function reapedStatus(pidfd: number): number | undefined {
  info.set64(0, INFO_EXIT);
  const known = syscall(NR.ioctl, pidfd, PIDFD_GET_INFO, info.address) === 0 && (info.i32[0] as number) & INFO_EXIT;
  return known ? info.i32[EXIT_CODE] : undefined;
}

/** Sends SIGTERM, and SIGKILL if the process is still there after `graceMs`. */
export function terminate(pid: number, graceMs: number): void {
  const pidfd = pidfdOpen(pid);
  if (pidfd < 0) return;
  pidfdSignal(pidfd, SIGNAL.SIGTERM);
  setTimeout(() => {
    pidfdSignal(pidfd, SIGNAL.SIGKILL);
    close(pidfd);
  }, graceMs).unref();
}
