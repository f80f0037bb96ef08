import { kernelIsAtLeast } from "../../../system/kernel.ts";
import { readSignalState, SIGNAL } from "../../../system/signals.ts";

/** From Linux 7.4 the kernel restarts a trapped call that a signal interrupts, and nothing is traced. */
export const needsTracer = (): boolean => !kernelIsAtLeast(7, 4);

/**
 * The signals for which `sigaction` is trapped, to find handlers without SA_RESTART. Each costs a trapped call in every
 * `posix_spawn`, which resets them all. So faults are left out, as they interrupt no call, and so are the real-time
 * signals and the terminal's, which shells set for each command. A handler for those is found when the run sends one.
 */
export const WATCHED_SIGNALS: number[] = (
  ["HUP", "USR1", "USR2", "ALRM", "TERM", "CHLD", "CONT", "URG", "VTALRM", "PROF", "WINCH", "IO"] as const
).map((name) => SIGNAL[`SIG${name}`]);

/** What the supervisor asks of the launcher's `Tracer`. Each takes effect before the current call is answered. */
export interface Tracing {
  /** Traces the thread's process, unless something else does. */
  follow(tid: number): void;
  /** Makes the thread stop as soon as it can, and lets it go then. */
  release(tid: number): void;
  /** The thread's call, which has this number, was waiting as it would without actplane, and so may fail with EINTR. */
  letInterrupt(tid: number, call: number): void;
}

export const isTracedByLauncher = (tid: number): boolean => readSignalState(tid).tracer === process.pid;

/** Whether something other than the launcher traces the thread. */
export const isDebugged = (tid: number): boolean => ![0, process.pid].includes(readSignalState(tid).tracer);
