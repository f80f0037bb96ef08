import { Memory, syscall } from "./libc.ts";
import { NR } from "./syscalls.ts";

/** The most processors that a Linux kernel can be built for, at one bit each. */
const MASK_BYTES = 1024;
const SCHED = { OTHER: 0, BATCH: 3, IDLE: 5, RESET_ON_FORK: 0x40000000 } as const;
const TAKING_TURNS: number[] = [SCHED.OTHER, SCHED.BATCH, SCHED.IDLE];

const word = new Memory(4);

/** The processor that the calling thread is on. */
export function currentProcessor(): number {
  syscall(NR.getcpu, word.address);
  return word.u32[0] as number;
}

/**
 * The calling thread, and those that it starts, will no longer take the processor from a running thread as they wake.
 * Their share of its time stays the same.
 */
export function stopPreempting(): void {
  if (syscall(NR.sched_getscheduler, 0) !== SCHED.OTHER) return;
  word.u32[0] = 0;
  syscall(NR.sched_setscheduler, 0, SCHED.BATCH, word.address);
}

/** False for a real-time thread, which keeps its processor for as long as it likes, and for one that is gone. */
export const takesTurns = (tid: number): boolean =>
  TAKING_TURNS.includes(syscall(NR.sched_getscheduler, tid) & ~SCHED.RESET_ON_FORK);

/** Keeps one thread at a time on one processor, and gives it back the processors that it had. */
export class Pin {
  private readonly saved = new Memory(MASK_BYTES);
  private readonly single = new Memory(MASK_BYTES);
  private readonly present = new Memory(MASK_BYTES);
  private bytes = 0;
  private tid: number | undefined;

  /** `tid` 0 is the calling thread. False if the thread is gone, is out of reach or may not run there. */
  set(tid: number, processor: number): boolean {
    const { saved, single } = this;
    this.bytes = syscall(NR.sched_getaffinity, tid, MASK_BYTES, saved.address);
    const [index, bit] = [processor >> 5, 1 << processor];
    if (this.bytes < 0 || !((saved.i32[index] as number) & bit)) return false;
    single.i32.fill(0)[index] = bit;
    if (syscall(NR.sched_setaffinity, tid, this.bytes, single.address) < 0) return false;
    this.tid = tid;
    return true;
  }

  /** A thread that someone else has given other processors meanwhile keeps those. */
  release(): void {
    const { tid, bytes, saved, single, present } = this;
    if (tid === undefined) return;
    this.tid = undefined;
    if (syscall(NR.sched_getaffinity, tid, bytes, present.address) !== bytes) return;
    if (present.bytes.compare(single.bytes, 0, bytes, 0, bytes) === 0)
      syscall(NR.sched_setaffinity, tid, bytes, saved.address);
  }
}
