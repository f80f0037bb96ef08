import { RLIMIT_LOCKS } from "./constants.ts";
import { check, Memory, syscall } from "./libc.ts";
import type { Step } from "./syscall-process.ts";
import { NR } from "./syscalls.ts";

/** A `struct rlimit`. Its hard limit is this process's, which descendants share and an ordinary user cannot raise. */
let limit: Memory | undefined;

function own(): Memory {
  if (limit) return limit;
  limit = new Memory(16);
  check(syscall(NR.prlimit64, 0, RLIMIT_LOCKS, 0, limit.address), "prlimit");
  return limit;
}

export const hardLockLimit = (): bigint => own().bytes.readBigUInt64LE(8);

/** The call that sets a descendant's soft RLIMIT_LOCKS. It must be made before the next is prepared. */
export function lockLimitStep(pid: number, soft: number): Step {
  own().set64(0, soft);
  return [NR.prlimit64, pid, RLIMIT_LOCKS, own().address, 0];
}

/** Returns 0 or a negative errno. */
export function setLockLimit(pid: number, soft: number): number {
  own().set64(0, soft);
  return syscall(NR.prlimit64, pid, RLIMIT_LOCKS, own().address, 0);
}
