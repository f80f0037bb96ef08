import { umaskOf } from "../../../system/umask.ts";

/**
 * The umask of a process that has set one. Only /proc shows it, and reading that costs half as much as creating a file,
 * so the first thread's is remembered until that thread sets another.
 */
export class KnownUmask {
  private value: number | undefined;
  private isShared = false;

  constructor(private readonly pid: number) {}

  /** Undefined if the thread is gone. */
  of(tid: number): number | undefined {
    if (tid !== this.pid || this.isShared) return umaskOf(tid);
    this.value ??= umaskOf(tid);
    return this.value;
  }

  /** Call before letting a thread set it. When another thread's change has taken effect cannot be known. */
  forget(tid: number): void {
    this.value = undefined;
    this.isShared ||= tid !== this.pid;
  }
}
