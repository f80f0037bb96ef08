import { isThreadOf } from "../../../system/other-process.ts";
import { SyscallProcess } from "../../../system/syscall-process.ts";

/** One of the supervisor's threads, or a `SyscallProcess`, which shares its memory. */
export function isSupervisor(tid: number): boolean {
  return tid > 0 && (SyscallProcess.running.has(tid) || isThreadOf(process.pid, tid));
}
