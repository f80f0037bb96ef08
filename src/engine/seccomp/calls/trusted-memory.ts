import { mayShareMemory } from "../../../system/other-process.ts";
import { mayBeInCall, readProcFile } from "../../../system/proc.ts";
import { NR } from "../../../system/syscalls.ts";
import { Fault, RetryLater } from "../failure.ts";
import type { Call } from "../notify/call.ts";
import type { Tracee } from "../process/tracee.ts";
import type { Parts } from "./parts.ts";

type Needs = Pick<Parts, "tree">;

// Two kinds of open can be made only by the process itself: one for an O_PATH descriptor, and one that takes a
// controlling terminal. The kernel then reads the arguments a second time, so they are let through only if nothing can
// change that memory meanwhile.

const OPENING = [NR.open, NR.openat, NR.openat2];
const PRIVATE_ANONYMOUS = /^([0-9a-f]+)-([0-9a-f]+) ...p \S+ 00:00 0 /gm;

/** Whether nothing can change these bytes before the kernel reads them again. Read them again afterwards. */
export function trustMemory(run: Needs, call: Call, address: number, length: number): boolean {
  const { tracee } = call;
  if (tracee.memoryExposed || !call.alone) return false;
  const maps = readProcFile(`/proc/${tracee.pid}/maps`) ?? "";
  const isPrivate = maps
    .matchAll(PRIVATE_ANONYMOUS)
    .some(
      ([, start = "", end = ""]) =>
        Number.parseInt(start, 16) <= address && address + length <= Number.parseInt(end, 16),
    );
  tracee.memoryTrusted =
    isPrivate && !run.tree.list().some((other) => other !== tracee && mayShareMemory(tracee.pid, other.pid));
  return tracee.memoryTrusted;
}

/**
 * The caller is getting a way to write other processes' memory. It waits for any
 * call that was let through on the strength of memory that the kernel may not have read yet.
 */
export function exposeMemory(run: Needs, call: Call): void {
  const processes = run.tree.list();
  const mayBeReading = ({ pid, memoryTrusted }: Tracee): boolean => memoryTrusted && mayBeInCall(pid, OPENING);
  if (processes.some(mayBeReading))
    throw call.canRetry ? new RetryLater() : new Fault("another process is opening a file");
  for (const tracee of processes) tracee.memoryExposed = true;
}
