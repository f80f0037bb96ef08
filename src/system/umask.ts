import { AT, O } from "./constants.ts";
import { close, Memory, syscall } from "./libc.ts";
import { openAt } from "./open.ts";
import { NR } from "./syscalls.ts";

/** Enough of /proc/PID/status for its first two lines, the name and the umask. */
const start = new Memory(128);
const UMASK = /\nUmask:\t([0-7]+)\n/;
/** That file of the last thread asked about stays open, since one thread often creates many files. */
let last = { tid: 0, fd: -1 };

const readStart = (): number => syscall(NR.pread64, last.fd, start.address, start.size, 0);

/** Undefined if the thread is gone. */
export function umaskOf(tid: number): number | undefined {
  // The open file belongs to the thread and not to its id, so the read fails if that is now another's.
  let length = last.tid === tid ? readStart() : -1;
  if (length < 0) {
    close(last.fd);
    last = { tid, fd: openAt(AT.FDCWD, `/proc/${tid}/status`, O.RDONLY | O.CLOEXEC) };
    length = readStart();
  }
  const digits = UMASK.exec(start.bytes.toString("latin1", 0, Math.max(length, 0)))?.[1];
  return digits === undefined ? undefined : Number.parseInt(digits, 8);
}

/** The calling thread's, once it is known. Nothing else in actplane sets one. */
let own: number | undefined;

export function underUmask<Result>(umask: number, create: () => Result): Result {
  if (umask === own) return create();
  own = syscall(NR.umask, umask);
  try {
    return create();
  } finally {
    syscall(NR.umask, own);
  }
}
