import { call, ERRNO, Memory, syscall } from "./libc.ts";
import { readProcFile } from "./proc.ts";
import { NR } from "./syscalls.ts";

export const RLIMIT = { FSIZE: 1, CORE: 4, NOFILE: 7 } as const;

/** In a row of /proc/PID/limits. The rows follow a heading, in the order of the limits' numbers. */
const SOFT_COLUMN = 26;
const limit = new Memory(16);

/**
 * A thread's soft limit, or undefined if the thread is gone. Without CAP_SYS_RESOURCE, only /proc shows that of a
 * thread with other ids, and `viaProc` says whether to look there.
 */
export function softLimitOf(tid: number, resource: number, viaProc = true): number | undefined {
  const result = syscall(NR.prlimit64, tid, resource, 0, limit.address);
  if (result === 0) return limit.get64(0) < 0 ? Infinity : limit.get64(0);
  if (result !== -ERRNO.EPERM || !viaProc) return undefined;
  const soft = readProcFile(`/proc/${tid}/limits`)?.split("\n")[resource + 1]?.slice(SOFT_COLUMN);
  if (!soft) return undefined;
  return soft.startsWith("unlimited") ? Infinity : Number.parseInt(soft, 10);
}

/** Sets a soft limit, as far as the hard one allows. Pid 0 is this process. */
export function setSoftLimit(pid: number, resource: number, soft: number): void {
  const limits = new BigUint64Array(2);
  call("prlimit64", pid, resource, 0, limits);
  limits[0] = BigInt(Math.min(soft, Number(limits[1])));
  call("prlimit64", pid, resource, limits, 0);
}
