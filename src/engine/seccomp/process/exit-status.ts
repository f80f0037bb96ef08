import { KILLED } from "../../../evaluate/monitor.ts";
import { kernelIsAtLeast } from "../../../system/kernel.ts";
import { reapedStatus } from "../../../system/pidfd.ts";
import { readStat } from "../../../system/proc.ts";
import type { Tracee } from "./tracee.ts";

/** From Linux 6.15 a pidfd keeps the exit status. Before, the parent can reap it unseen, so `exit_group` is trapped. */
export const pidfdKeepsStatus = (): boolean => kernelIsAtLeast(6, 15);

/** Of a process that has ended. A status that cannot be learned counts as a failure. */
export function exitStatusOf({ pid, pidfd, exitStatus }: Tracee): number {
  if (exitStatus !== undefined) return exitStatus;
  // The zombie is read first: if the pidfd then has no status, it was not yet reaped, and the pid was still its own.
  const zombie = readStat(pid);
  const status = reapedStatus(pidfd) ?? (zombie?.state === "Z" ? zombie.waitStatus : undefined);
  return status === undefined || status & 0x7f ? KILLED : status >> 8;
}
