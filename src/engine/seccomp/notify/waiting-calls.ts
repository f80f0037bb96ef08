import type { Epoll } from "../../../system/epoll.ts";
import { ERRNO } from "../../../system/libc.ts";
import { ERESTARTNOINTR, ERESTARTSYS } from "../../../system/ptrace.ts";
import type { Listener } from "../../../system/seccomp-listener.ts";
import { readSignalState } from "../../../system/signals.ts";
import { RetryLater } from "../failure.ts";
import { DESCRIPTOR_SHARES } from "../process/descriptor-shares.ts";
import type { Tracing } from "../process/tracing.ts";
import type { Call, Wait } from "./call.ts";

const RETRY_MS = 1;
/** A thread that waits for its answer sleeps through signals, so the supervisor looks for them. */
const SIGNAL_CHECK_MS = 20;
/** The longest that a call is set aside for, for each call that waits. So the retries of all take a bounded effort. */
const ASIDE_MS = 10;

/** The trapped calls that wait for something, such as a peer, while the supervisor goes on serving others. */
export class WaitingCalls {
  private readonly calls = new Map<Call, Wait>();
  /** Those that hold descriptors and could give them up. */
  private readonly repeatable = new Set<Call>();
  private checkedMs = 0;
  private retryAtMs = Infinity;

  /** `settle` runs the rest of a call's handler and answers it. */
  constructor(
    private readonly listener: Listener,
    private readonly epoll: Epoll,
    private readonly tracer: Tracing,
    private readonly settle: (call: Call, rest: () => number) => void,
  ) {}

  /** How long the loop may sleep before the next `tick`. */
  get nextTickMs(): number {
    if (!this.calls.size) return Infinity;
    return Math.max(RETRY_MS, Math.min(SIGNAL_CHECK_MS, this.retryAtMs - performance.now()));
  }

  add(call: Call, wait: Wait): void {
    if (wait.repeatable && this.repeatable.size >= DESCRIPTOR_SHARES.waitingCalls) this.setOneAside();
    if (wait.repeatable) this.recall(call, "other end");
    this.calls.set(call, wait);
    if (wait.repeatable) this.repeatable.add(call);
    const resume = (): void => {
      this.release(call, wait, wait.resume);
      this.recall(call, "same end");
    };
    if (wait.fd === undefined)
      this.retryAtMs = Math.min(this.retryAtMs, wait.retryAtMs ?? performance.now() + RETRY_MS);
    else if (this.epoll.watch(wait.fd, wait.events ?? 0, resume) < 0) this.abandon(call, wait, -ERRNO.ENOMEM);
  }

  tick(nowMs: number): void {
    const checking = nowMs - this.checkedMs >= SIGNAL_CHECK_MS;
    if (!this.calls.size || !(checking || nowMs >= this.retryAtMs)) return;
    this.retryAtMs = Infinity;
    if (checking) this.checkedMs = nowMs;
    const blocked = new Set<string | undefined>();
    for (const [call, wait] of [...this.calls]) {
      if (this.calls.get(call) !== wait) continue;
      const reason = checking ? this.reasonToLeave(call, nowMs) : 0;
      const { fd, queue, retryAtMs = nowMs } = wait;
      if (reason) this.abandon(call, wait, -reason);
      else if (blocked.has(queue)) continue;
      else if (fd === undefined && retryAtMs <= nowMs) {
        this.release(call, wait, wait.resume);
        if (queue && this.calls.get(call)?.queue === queue) blocked.add(queue);
      } else if (fd === undefined) this.retryAtMs = Math.min(this.retryAtMs, retryAtMs);
    }
  }

  /** Drops the calls of a process that has ended, or all of them. */
  evict(pid?: number): void {
    for (const [call, wait] of this.calls) {
      if (pid === undefined || call.tracee.pid === pid) this.abandon(call, wait, -ERRNO.ESRCH);
    }
  }

  /** By chance and not in turn, so that the two ends of a FIFO cannot keep missing each other. */
  private setOneAside(): void {
    const call = [...this.repeatable][Math.floor(Math.random() * this.repeatable.size)] as Call;
    const wait = this.calls.get(call) as Wait;
    this.release(call, wait, () => {
      const result = wait.abandon?.(-ERESTARTNOINTR) ?? -ERESTARTNOINTR;
      if (result === -ERESTARTNOINTR) throw new RetryLater(RETRY_MS + Math.random() * ASIDE_MS * this.calls.size);
      return result;
    });
  }

  /** Brings back at once the opens of the call's FIFO that were set aside. */
  private recall({ fifoEnd }: Call, which: "same end" | "other end"): void {
    if (!fifoEnd) return;
    const writes = fifoEnd.writes === (which === "same end");
    for (const [other, wait] of this.calls) {
      if (!wait.retryAtMs || other.fifoEnd?.id !== fifoEnd.id || other.fifoEnd.writes !== writes) continue;
      wait.retryAtMs = performance.now();
      this.retryAtMs = wait.retryAtMs;
    }
  }

  private abandon(call: Call, wait: Wait, result: number): void {
    this.release(call, wait, () => wait.abandon?.(result) ?? result);
  }

  private release(call: Call, wait: Wait, rest: () => number): void {
    this.calls.delete(call);
    this.repeatable.delete(call);
    if (wait.fd !== undefined) this.epoll.unwatch(wait.fd);
    this.settle(call, rest);
  }

  private reasonToLeave(call: Call, nowMs: number): number {
    const { tid, tracee, deadlineMs, sawSharedSignal } = call;
    if (nowMs >= deadlineMs) return ERRNO.EAGAIN;
    if (!this.listener.isWaiting(call.notification)) return ERRNO.ESRCH;
    const { signalled, processSignalled, threads, tracer } = readSignalState(tid);
    const traced = tracer === process.pid;
    if (traced && tracee.debuggedThreads.has(tid)) {
      // It must stop, to be handed over to a debugger. Unless the stop is pending by then, the answer becomes an errno.
      this.tracer.release(tid);
      return ERESTARTNOINTR;
    }
    if (call.wait?.uninterruptible) return 0;
    call.sawSharedSignal = processSignalled;
    const certain = signalled || (processSignalled && threads === 1);
    // A signal that has been pending for the whole process since the last check is one that no other thread will take.
    if (!certain && !(processSignalled && sawSharedSignal)) return 0;
    // As in the kernel, a call with a timeout is never restarted. And the kernel prefers the leader: for another thread
    // it may not have chosen this one, and ERESTARTSYS would then reach the program as an errno.
    if (deadlineMs !== Infinity || !(certain || tid === tracee.pid)) return ERRNO.EINTR;
    if (traced) this.tracer.letInterrupt(tid, call.notification.number);
    return ERESTARTSYS;
  }
}
