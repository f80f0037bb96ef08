import { POLL } from "../../../system/constants.ts";
import type { Epoll } from "../../../system/epoll.ts";
import { check, close } from "../../../system/libc.ts";
import { pidfdOpen } from "../../../system/pidfd.ts";
import { readStat } from "../../../system/proc.ts";
import { DESCRIPTOR_SHARES } from "./descriptor-shares.ts";
import type { Tracee } from "./tracee.ts";

interface Owner {
  onExit(tracee: Tracee): void;
  /** Something waits for its exit or its status. */
  isAwaited(tracee: Tracee): boolean;
}

/**
 * The pidfds by which the supervisor acts on processes and sees them end. When there are too many, the one that has
 * been unused for longest is closed, and its process is known by its start time until it is needed again.
 */
export class Pidfds {
  /** Least recently used first. */
  private readonly open = new Map<Tracee, number>();
  private readonly startTimes = new Map<Tracee, number | undefined>();

  constructor(
    private readonly epoll: Epoll,
    private readonly owner: Owner,
  ) {}

  /** Takes over the descriptor. */
  add(tracee: Tracee, pidfd: number): void {
    const watched = this.epoll.watchOnce(pidfd, POLL.IN, () => {
      this.owner.onExit(tracee);
      this.open.delete(tracee);
      close(pidfd);
    });
    if (watched < 0) close(pidfd);
    check(watched, "cannot watch a process");
    if (this.open.size >= DESCRIPTOR_SHARES.processes) this.closeOldest();
    this.open.set(tracee, pidfd);
  }

  /** Negative if the process has gone. Use it at once, and do not close it. */
  of(tracee: Tracee): number {
    const known = this.open.get(tracee);
    if (known !== undefined) {
      // The order matters only once the share is nearly used up.
      if (this.open.size * 2 > DESCRIPTOR_SHARES.processes && this.open.delete(tracee)) this.open.set(tracee, known);
      return known;
    }
    // Opened first: if the start time then still matches, the pid was not yet another's.
    const pidfd = this.startTimes.has(tracee) ? pidfdOpen(tracee.pid) : -1;
    if (pidfd < 0) return pidfd;
    if (this.isGone(tracee)) {
      close(pidfd);
      return -1;
    }
    this.add(tracee, pidfd);
    this.startTimes.delete(tracee);
    return pidfd;
  }

  /** Reports the exit of a process that ended while it had no pidfd. Returns whether it had. */
  noticeExit(tracee: Tracee): boolean {
    if (!this.startTimes.has(tracee) || !this.isGone(tracee)) return false;
    this.startTimes.delete(tracee);
    this.owner.onExit(tracee);
    return true;
  }

  noticeExits(): void {
    for (const tracee of this.startTimes.keys()) this.noticeExit(tracee);
  }

  close(): void {
    for (const pidfd of this.open.values()) close(pidfd);
    this.open.clear();
  }

  private isGone(tracee: Tracee): boolean {
    const stat = readStat(tracee.pid);
    return !stat || stat.startTime !== this.startTimes.get(tracee);
  }

  private closeOldest(): void {
    const { open } = this;
    const tracee = open.keys().find((each) => !this.owner.isAwaited(each)) ?? (open.keys().next().value as Tracee);
    const pidfd = open.get(tracee) as number;
    this.startTimes.set(tracee, readStat(tracee.pid)?.startTime);
    open.delete(tracee);
    this.epoll.unwatch(pidfd);
    close(pidfd);
  }
}
