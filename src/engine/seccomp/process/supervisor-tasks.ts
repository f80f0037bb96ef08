import { syscall } from "../../../system/libc.ts";
import { SyscallProcess } from "../../../system/syscall-process.ts";
import { NR } from "../../../system/syscalls.ts";

/** One of the supervisor's threads, or a `SyscallProcess`, which shares its memory. */
export function isSupervisor(tid: number): boolean {
  return tid > 0 && (SyscallProcess.running.has(tid) || syscall(NR.tgkill, process.pid, tid, 0) === 0);
}
