import { KILLED } from "../../../evaluate/monitor.ts";
import { kernelIsAtLeast } from "../../../system/kernel.ts";
import { Memory, syscall } from "../../../system/libc.ts";
import { readStat } from "../../../system/proc.ts";
import { NR } from "../../../system/syscalls.ts";
import type { Tracee } from "./tracee.ts";

const PIDFD_GET_INFO = 0xc040ff0b;
const INFO_EXIT = 1 << 3;
/** The index of `exit_code` among the 32-bit words of `struct pidfd_info`. */
const EXIT_CODE = 15;
const info = new Memory(64);

/** From Linux 6.15 a pidfd keeps the exit status. Before, the parent can reap it unseen, so `exit_group` is trapped. */
export const pidfdKeepsStatus = (): boolean => kernelIsAtLeast(6, 15);

function reapedStatus(pidfd: number): number | undefined {
  info.set64(0, INFO_EXIT);
  const known = syscall(NR.ioctl, pidfd, PIDFD_GET_INFO, info.address) === 0 && (info.i32[0] as number) & INFO_EXIT;
  return known ? info.i32[EXIT_CODE] : undefined;
}

/** Of a process that has ended. A status that cannot be learned counts as a failure. */
export function exitStatusOf({ pid, pidfd, exitStatus }: Tracee): number {
  if (exitStatus !== undefined) return exitStatus;
  // The zombie is read first: if the pidfd then has no status, it was not yet reaped, and the pid was still its own.
  const zombie = readStat(pid);
  const status = reapedStatus(pidfd) ?? (zombie?.state === "Z" ? zombie.waitStatus : undefined);
  return status === undefined || status & 0x7f ? KILLED : status >> 8;
}
