import { POLL } from "../../../system/constants.ts";
import { PollSet } from "../../../system/poll-set.ts";

export interface Work {
  /** The epoll set is ready. This comes first, so that an exit is known before the parent's next call. */
  onEvents(): void;
  onNotification(): void;
  /** The descriptor that notifications come through while that is not the listener. */
  readonly otherSource: number | undefined;
  /** Returns how long the loop may sleep. */
  onTick(nowMs: number): number;
}

/** The kernel polls in this order, so an exit that came before a notification is never seen after it. */
const INDEX = { listener: 0, events: 1, launcher: 2, count: 3 } as const;

/**
 * Waits for the supervisor's next piece of work. It sleeps in `ppoll` on the listener itself, since through an epoll
 * set the kernel would not wake it on the caller's processor.
 */
export class Loop {
  private readonly polled = new PollSet(INDEX.count);
  private pauses = 0;

  constructor(
    private listener: number,
    private readonly events: number,
    launcher: number,
    private readonly work: Work,
  ) {
    this.polled.set(INDEX.launcher, launcher);
  }

  /** Until each `pause` has had its `resume`, only the launcher is served, and the run's trapped calls wait. */
  pause(): void {
    this.pauses++;
  }

  get paused(): boolean {
    return this.pauses > 0;
  }

  resume(): void {
    this.pauses--;
  }

  /** Sleeps, and does what woke it. Returns whether the launcher's socket is readable. */
  turn(): boolean {
    const { polled, work } = this;
    const timeoutMs = this.pauses ? Infinity : work.onTick(performance.now());
    polled.set(INDEX.listener, this.pauses ? -1 : (work.otherSource ?? this.listener));
    polled.set(INDEX.events, this.pauses ? -1 : this.events);
    polled.wait(timeoutMs);
    if (polled.eventsOf(INDEX.events)) work.onEvents();
    const listener = polled.eventsOf(INDEX.listener);
    if (listener & POLL.IN && !this.pauses) work.onNotification();
    else if (listener & POLL.HUP) this.listener = -1;
    return polled.eventsOf(INDEX.launcher) !== 0;
  }
}
