import { POLL } from "./constants.ts";
import { Memory, syscall } from "./libc.ts";
import { NR } from "./syscalls.ts";

/** A few descriptors to wait on together, again and again, without allocating. Each is known by its index. */
export class PollSet {
  /** An array of `struct pollfd`. */
  private readonly entries: Memory;
  private readonly timeout = new Memory(16);

  constructor(private readonly count: number) {
    this.entries = new Memory(count * 8);
    for (let index = 0; index < count; index++) this.entries.i32.set([-1, POLL.IN], index * 2);
  }

  /** A negative `fd` is left out. */
  set(index: number, fd: number): void {
    this.entries.i32[index * 2] = fd;
  }

  /** Waits until one is readable or has hung up. */
  wait(timeoutMs: number): void {
    const timed = timeoutMs !== Infinity;
    if (timed) {
      this.timeout.set64(0, Math.floor(timeoutMs / 1000));
      this.timeout.set64(8, Math.floor((timeoutMs % 1000) * 1e6));
    }
    syscall(NR.ppoll, this.entries.address, this.count, timed ? this.timeout.address : 0);
  }

  /** The `POLL` bits that the last wait found. */
  eventsOf(index: number): number {
    return (this.entries.u32[index * 2 + 1] as number) >>> 16;
  }
}
