import type { Epoll } from "../../../system/epoll.ts";
import { ERRNO } from "../../../system/libc.ts";
import { procField, readProcFile } from "../../../system/proc.ts";
import type { Call, Wait } from "./call.ts";
import type { Listener } from "./listener.ts";

/** The kernel turns this into a restart or EINTR, as the signal's handler asks. */
const ERESTARTSYS = 512;
const RETRY_MS = 1;
/** A thread that waits for its answer sleeps through signals, so the supervisor looks for them. */
const SIGNAL_CHECK_MS = 20;

interface Waiting {
  wait: Wait;
  /** A signal for its whole process was pending at the last check. */
  sawSharedSignal: boolean;
}

/** The trapped calls that wait for something, such as a peer, while the supervisor goes on serving others. */
export class WaitingCalls {
  private readonly calls = new Map<Call, Waiting>();
  private checkedMs = 0;
  private retriedMs = 0;
  private retrying = 0;

  /** `settle` runs the rest of a call's handler and answers it. */
  constructor(
    private readonly listener: Listener,
    private readonly epoll: Epoll,
    private readonly settle: (call: Call, rest: () => number) => void,
  ) {}

  /** How long the loop may sleep before the next `tick`. */
  get nextTickMs(): number {
    return this.retrying ? RETRY_MS : this.calls.size ? SIGNAL_CHECK_MS : Infinity;
  }

  add(call: Call, wait: Wait): void {
    this.calls.set(call, { wait, sawSharedSignal: false });
    const resume = (): void => this.release(call, wait, wait.resume);
    if (wait.fd === undefined) this.retrying++;
    else if (this.epoll.watch(wait.fd, wait.events ?? 0, resume) < 0) this.abandon(call, wait, -ERRNO.ENOMEM);
  }

  tick(nowMs: number): void {
    const checking = nowMs - this.checkedMs >= SIGNAL_CHECK_MS;
    if (!this.calls.size || !(checking || (this.retrying && nowMs - this.retriedMs >= RETRY_MS))) return;
    this.retriedMs = nowMs;
    if (checking) this.checkedMs = nowMs;
    for (const [call, waiting] of [...this.calls]) {
      const { wait } = waiting;
      const reason = checking ? this.reasonToLeave(call, waiting, nowMs) : 0;
      if (reason) this.abandon(call, wait, -reason);
      else if (wait.fd === undefined) this.release(call, wait, wait.resume);
    }
  }

  /** Drops the calls of a process that has ended, or all of them. */
  evict(pid?: number): void {
    for (const [call, { wait }] of this.calls) {
      if (pid === undefined || call.tracee.pid === pid) this.abandon(call, wait, -ERRNO.ESRCH);
    }
  }

  private abandon(call: Call, wait: Wait, result: number): void {
    this.release(call, wait, () => wait.abandon?.(result) ?? result);
  }

  private release(call: Call, wait: Wait, rest: () => number): void {
    this.calls.delete(call);
    if (wait.fd === undefined) this.retrying--;
    else this.epoll.unwatch(wait.fd);
    this.settle(call, rest);
  }

  private reasonToLeave(call: Call, waiting: Waiting, nowMs: number): number {
    const { deadlineMs = Infinity } = waiting.wait;
    if (nowMs >= deadlineMs) return ERRNO.EAGAIN;
    if (!this.listener.isWaiting(call.notification)) return ERRNO.ESRCH;
    const status = readProcFile(`/proc/${call.tid}/status`) ?? "";
    const set = (name: string): bigint => BigInt(`0x${procField(status, name) ?? 0}`);
    const pending = (name: string): boolean => (set(name) & ~set("SigBlk")) !== 0n;
    // As in the kernel, a call with a timeout is never restarted.
    const interrupted = deadlineMs === Infinity ? ERESTARTSYS : ERRNO.EINTR;
    if (pending("SigPnd")) return interrupted;
    const { sawSharedSignal } = waiting;
    waiting.sawSharedSignal = pending("ShdPnd");
    if (!waiting.sawSharedSignal) return 0;
    if (procField(status, "Threads") === "1") return interrupted;
    // The signal has been pending for the whole process since the last check, so no other thread is going to take it.
    // The kernel prefers the leader. For another thread it may not have chosen this one, and ERESTARTSYS would then
    // reach the program as an errno.
    return !sawSharedSignal ? 0 : call.tid === call.tracee.pid ? interrupted : ERRNO.EINTR;
  }
}
