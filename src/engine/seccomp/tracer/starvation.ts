import { readProcFile } from "../../../system/proc.ts";
import { readSignalState } from "../../../system/signals.ts";

/** A thread is starved if it made no progress between most of the signals of one period. */
const STARVED = { periodMs: 1000, fewestSignals: 16, share: 0.9 } as const;
/** Signals this close together leave a thread next to no time, even if the second was not yet pending. */
const BACK_TO_BACK_MS = 0.2;
const THREADS_REMEMBERED = 1024;

interface Period {
  startMs: number;
  signals: number;
  stalls: number;
  /** When the last signal came, and where it found the thread. */
  lastMs: number;
  position?: string;
}

/**
 * Finds a thread whose signals come faster than the tracer can pass them on. The next is then pending whenever a
 * handler returns, and the thread runs nothing else for as long as it is traced.
 */
export class Starvation {
  private readonly periods = new Map<number, Period>();

  /** Call while the thread is stopped for a signal. */
  affects(tid: number): boolean {
    const nowMs = performance.now();
    if (this.periods.size >= THREADS_REMEMBERED) this.periods.clear();
    const period = this.periods.getOrInsert(tid, { startMs: nowMs, lastMs: nowMs, signals: 0, stalls: 0 });
    // This gives its system call, or -1 outside one, then its stack pointer and program counter.
    const position = readProcFile(`/proc/${tid}/syscall`);
    const unmoved = position === period.position && position?.startsWith("-1");
    if (unmoved && (nowMs - period.lastMs < BACK_TO_BACK_MS || isSignalled(tid))) period.stalls++;
    period.signals++;
    period.lastMs = nowMs;
    period.position = position;
    if (nowMs - period.startMs < STARVED.periodMs) return false;
    this.periods.delete(tid);
    return period.signals >= STARVED.fewestSignals && period.stalls >= STARVED.share * period.signals;
  }
}

function isSignalled(tid: number): boolean {
  const { signalled, processSignalled } = readSignalState(tid);
  return signalled || processSignalled;
}
