import type { Listener } from "../../../system/seccomp-listener.ts";

/**
 * With the kernel's SYNC_WAKE_UP, a caller and the supervisor wake each other on one processor, which is several times
 * quicker than waking another. But a caller that trapped while the supervisor was serving someone else would be pulled
 * onto that one's processor, and a parallel build would gather there. So the flag is on, except while answering a
 * thread other than the last one, and while the reader threads answer several.
 */
export class SyncWakeUp {
  private lastTid = 0;
  private on = false;

  constructor(private readonly listener: Listener) {
    this.set(true);
  }

  beforeAnswer(tid: number): void {
    if (tid !== this.lastTid) this.set(false);
    this.lastTid = tid;
  }

  afterAnswer(readersServe: boolean): void {
    this.set(!readersServe);
  }

  private set(on: boolean): void {
    if (on !== this.on) this.listener.setSyncWakeUp(on);
    this.on = on;
  }
}
