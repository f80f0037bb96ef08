import { constants } from "node:os";
import { POLL } from "../../../system/constants.ts";
import { Memory, syscall } from "../../../system/libc.ts";
import { listNumbers, readLink } from "../../../system/proc.ts";
import { NR } from "../../../system/syscalls.ts";

export interface Work {
  /** The epoll set is ready. This comes first, so that an exit is known before the parent's next call. */
  onEvents(): void;
  onNotification(): void;
  /** Returns how long the loop may sleep. */
  onTick(nowMs: number): number;
  onError(error: Error): void;
}

/** How long the launcher's own event loop can be kept waiting while there is work, and while there is none. */
const BUSY_MS = 10;
const IDLE_MS = 64;

const SIG = { BLOCK: 0, SETMASK: 2, SET_BYTES: 8 } as const;
const { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGPWR } = constants.signals;
/** Faults, and the signal by which the garbage collector stops a thread. */
const NEVER_BLOCKED = [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGPWR];

/** Slots in the array of `struct pollfd`. The listener is polled before the events that must precede its notifications. */
const SLOT = { listener: 0, events: 1, host: 2, count: 3 } as const;

/** The epoll set that Bun's event loop sleeps on. Without it, the launcher's events wait for the next timeout. */
function hostEpoll(own: number): number {
  const isEpoll = (fd: number): boolean => fd !== own && readLink(`/proc/self/fd/${fd}`) === "anon_inode:[eventpoll]";
  return listNumbers("/proc/self/fd").find(isEpoll) ?? -1;
}

/**
 * Shares the launcher's thread with its event loop. The thread sleeps in `ppoll` on the listener itself, since only
 * that gets the kernel's direct hand-over of the CPU, and steps aside whenever Bun has something to do.
 */
export class Loop {
  private readonly polled = new Memory(SLOT.count * 8);
  private readonly timeout = new Memory(16);
  /** The signals to block, then the mask to restore. */
  private readonly masks = new Memory(16);
  /** When the launcher last had something to do. */
  private stirredMs = performance.now();
  private yielding = false;
  private pauses = 0;
  private masking = 0;
  private next: NodeJS.Immediate | undefined;

  constructor(
    listener: number,
    events: number,
    private readonly work: Work,
  ) {
    this.polled.i32.set([listener, POLL.IN, events, POLL.IN, hostEpoll(events), POLL.IN]);
    this.masks.i32.set([NEVER_BLOCKED.reduce((mask, signal) => mask & ~(1 << (signal - 1)), -1), -1]);
    this.schedule();
  }

  /** Lets the launcher's promises run before the next notification. */
  yield(): void {
    this.yielding = true;
  }

  /** Serves nothing until the promise settles. */
  pauseFor(promise: Promise<void>): void {
    this.stop();
    promise.then(
      () => {
        this.pauses--;
        this.schedule();
      },
      (error) => this.work.onError(error),
    );
  }

  stop(): void {
    this.pauses++;
    this.yielding = true;
    clearImmediate(this.next);
  }

  /** A signal must not cut short the passing of a descriptor, nor run a handler inside a `SyscallProcess`. */
  withoutSignals<Result>(work: () => Result): Result {
    const { address } = this.masks;
    if (this.masking++ === 0) syscall(NR.rt_sigprocmask, SIG.BLOCK, address, address + 8, SIG.SET_BYTES);
    try {
      return work();
    } finally {
      if (--this.masking === 0) syscall(NR.rt_sigprocmask, SIG.SETMASK, address + 8, 0, SIG.SET_BYTES);
    }
  }

  private schedule(): void {
    if (this.pauses) return;
    this.next = setImmediate(() => {
      try {
        this.withoutSignals(() => this.turn());
        this.schedule();
      } catch (error) {
        this.stop();
        this.work.onError(error as Error);
      }
    });
  }

  private turn(): void {
    const { work } = this;
    const startMs = performance.now();
    this.yielding = false;
    for (let nowMs = startMs; nowMs - startMs < BUSY_MS; nowMs = performance.now()) {
      // Bun's timers do not show in its epoll set. They are mostly set just after one of its events.
      const ready = this.poll(Math.min(nowMs - this.stirredMs, IDLE_MS, work.onTick(nowMs)));
      if (ready === 0) return;
      if (this.eventsOf(SLOT.events)) work.onEvents();
      const listener = this.eventsOf(SLOT.listener);
      if (listener & POLL.IN && !this.pauses) work.onNotification();
      else if (listener & POLL.HUP) this.polled.i32[SLOT.listener * 2] = -1;
      if (ready < 0 || this.yielding || this.eventsOf(SLOT.host)) {
        this.stirredMs = performance.now();
        return;
      }
    }
  }

  private poll(timeoutMs: number): number {
    this.timeout.i32[0] = 0;
    this.timeout.i32[2] = timeoutMs * 1e6;
    return syscall(
      NR.ppoll,
      this.polled.address,
      SLOT.count,
      this.timeout.address,
      this.masks.address + 8,
      SIG.SET_BYTES,
    );
  }

  private eventsOf(slot: number): number {
    return (this.polled.u32[slot * 2 + 1] as number) >>> 16;
  }
}
