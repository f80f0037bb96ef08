import { readProcFile } from "../../../system/proc.ts";
import type { Listener } from "./listener.ts";

const PERIOD_MS = 10;
/** With more calls than this in a period, the run is doing little else. */
const RAPID_CALLS = 250;

/** The threads that are running or waiting to, on the whole machine. */
const runnable = (): number => Number(/(\d+)\//.exec(readProcFile("/proc/loadavg") ?? "")?.[1] ?? Infinity);

/**
 * Switches the kernel's SYNC_WAKE_UP, with which a caller and the supervisor wake each other on the same processor.
 * That is the quickest round trip, but it also gathers the run's processes on one processor while others are idle.
 */
export class SyncWakeUp {
  private readonly processors = navigator.hardwareConcurrency;
  private direct = false;
  private startMs = -Infinity;
  private calls = 0;

  constructor(private readonly listener: Listener) {}

  /** Call for each notification, while its thread waits. */
  adapt(): void {
    this.calls++;
    const nowMs = performance.now();
    const periods = (nowMs - this.startMs) / PERIOD_MS;
    if (periods < 1) return;
    const direct = this.calls > RAPID_CALLS * periods || runnable() > this.processors;
    if (direct !== this.direct) this.listener.setSyncWakeUp(direct);
    this.direct = direct;
    this.startMs = nowMs;
    this.calls = 0;
  }
}
