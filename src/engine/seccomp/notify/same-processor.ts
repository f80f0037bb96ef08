import { currentProcessor, Pin, takesTurns } from "../../../system/scheduler.ts";
import { NR } from "../../../system/syscalls.ts";
import type { Call } from "./call.ts";
import { isPlainRead } from "./plain-read.ts";

/** The calls that show a thread's processors, set them or pass them on. The filter traps each, as it does `execve`. */
export const AFFINITY_CALLS = ["clone", "fork", "vfork", "sched_getaffinity", "sched_setaffinity"] as const;
const ENDS_PIN = new Set([...AFFINITY_CALLS.map((name) => NR[name]), NR.execve, NR.execveat]);

/** How many descriptors a thread must be given, with no call from another in between, before it is pinned. */
const DESCRIPTORS_IN_A_ROW = 4;
/** For this many calls after an open for writing, any thread is pinned at once: no reader thread can take such work. */
const CALLS_AFTER_WRITING = 4;
/** After this long, the scheduler is free again to move both away from a processor that has become busy. */
const PIN_MS = 20;

/**
 * SYNC_WAKE_UP does not apply to passing a descriptor. There the kernel wakes the caller on an idle processor, and then
 * the supervisor on another, which in a virtual machine takes three times as long as the rest of the call. So a thread
 * that opens file after file, while no other makes a call, is pinned to the supervisor's processor. The pin is taken
 * off before any call that could see it or inherit it.
 */
export class SameProcessor {
  private readonly caller = new Pin();
  private readonly supervisor = new Pin();
  private tid = 0;
  private given = 0;
  private sinceWriting = Infinity;
  private untilMs = Infinity;

  /** `gives` says that the answer is a descriptor. */
  beforeAnswer({ tid, notification, subject }: Call, gives: boolean): void {
    // /proc/PID/status shows the pin too.
    if (tid !== this.tid || ENDS_PIN.has(notification.number) || subject.startsWith("/proc/")) this.release();
    this.tid = tid;
    const isWriting = this.sinceWriting++ < CALLS_AFTER_WRITING;
    if (!gives || subject.startsWith("/proc/")) return;
    if (!isPlainRead(notification)) this.sinceWriting = 0;
    if (this.untilMs !== Infinity || (++this.given < DESCRIPTORS_IN_A_ROW && !isWriting)) return;
    const processor = currentProcessor();
    // Beside a real-time thread, the supervisor might never run again, even to take the pin off.
    if (takesTurns(tid) && this.caller.set(tid, processor)) this.supervisor.set(0, processor);
    this.untilMs = performance.now() + PIN_MS;
  }

  /** Returns how long the loop may sleep. */
  tick(nowMs: number): number {
    if (nowMs >= this.untilMs) this.release();
    return this.untilMs - nowMs;
  }

  release(): void {
    this.given = 0;
    this.untilMs = Infinity;
    this.caller.release();
    this.supervisor.release();
  }
}
