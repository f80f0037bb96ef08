import { Memory, syscall } from "./libc.ts";
import { NR } from "./syscalls.ts";

const CLOCK = { REALTIME: 0, BOOTTIME: 7 } as const;
/** A longer gap between two readings means that the thread was preempted. */
const LONGEST_GAP_MS = 0.5;
const MOST_TRIES = 16;

const timespec = new Memory(16);

function readMs(clock: number): number {
  syscall(NR.clock_gettime, clock, timespec.address);
  return timespec.get64(0) * 1e3 + timespec.get64(8) / 1e6;
}

/** What the wall clock read when CLOCK_BOOTTIME was 0. `os.uptime` is too coarse to order two events by. */
export function bootedAtMs(): number {
  for (let tries = 1; ; tries++) {
    const [before, sinceBoot, after] = [readMs(CLOCK.REALTIME), readMs(CLOCK.BOOTTIME), readMs(CLOCK.REALTIME)];
    if (after - before <= LONGEST_GAP_MS || tries === MOST_TRIES) return before - sinceBoot;
  }
}
