import { CLONE } from "./constants.ts";
import { attempt } from "./libc.ts";
import { SIGNAL, setBlocked, signalBit } from "./signals.ts";

const { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGPWR } = SIGNAL;
/** Faults, and the signal by which Bun's garbage collector stops a thread. */
const NEVER_BLOCKED = [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGPWR];

/** Leaves every signal that it can to the process's other threads. */
export function blockSignals(): void {
  setBlocked(NEVER_BLOCKED.reduce((set, signal) => set & ~signalBit(signal), 2n ** 64n - 1n));
}

/**
 * Gives the calling thread a umask of its own. Docker's default profile forbids the call; a umask that this thread
 * sets then holds for the whole process until it is put back.
 */
export function separateUmask(): void {
  attempt("unshare", CLONE.FS);
}
