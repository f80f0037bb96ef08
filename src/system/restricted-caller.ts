import type { Credentials } from "./credentials.ts";
import { Memory, syscall } from "./libc.ts";
import { type Step, SyscallProcess } from "./syscall-process.ts";
import { NR } from "./syscalls.ts";

const CAP_SYS_CHROOT = 1n << 18n;
const HERE = new Memory(2);
HERE.setString(".");

/**
 * Makes system calls on a thread's behalf with no more rights than it has. For nearly every thread those are the
 * supervisor's own, and the call is made directly. Otherwise a `SyscallProcess` first takes on the thread's.
 */
export abstract class RestrictedCaller {
  /**
   * The thread's namespaces or ids are not the supervisor's, so even a call that needs no rights can mean something
   * else to it.
   */
  foreign = false;
  /** In a user namespace below the supervisor's. */
  nested = false;
  /** The supervisor may look into processes that the thread may not. */
  protected seesMore = false;
  /** Steps that take on its ids and namespaces, then its capabilities, then its Landlock rules. */
  protected becoming: Step[] = [];
  protected joining: (() => Step) | undefined;
  protected limiting: Step[] = [];
  protected sandboxing: Step[] = [];
  protected sameRights = true;

  protected constructor(protected readonly task: Credentials) {}

  /** Whether a call made directly is one that the thread could have made. */
  get direct(): boolean {
    return this.sameRights && this.sandboxing.length === 0;
  }

  /** For finding a file, which Landlock does not restrict. */
  look(number: number, a = 0, b = 0, c = 0, d = 0): number {
    if (this.sameRights) return syscall(number, a, b, c, d);
    return new SyscallProcess([...this.entering, ...this.limiting], [number, a, b, c, d]).finish();
  }

  perform(number: number, a = 0, b = 0, c = 0, d = 0, e = 0): number {
    return this.direct ? syscall(number, a, b, c, d, e) : this.begin([number, a, b, c, d, e]).finish();
  }

  /** For a call whose meaning depends on the caller's namespaces. */
  performInside(number: number, a = 0, b = 0, c = 0, d = 0, e = 0): number {
    return this.foreign ? this.begin([number, a, b, c, d, e]).finish() : this.perform(number, a, b, c, d, e);
  }

  /** For opening another process's entries in /proc. */
  inspect(number: number, a: number, b: number, c: number): number {
    return this.seesMore ? this.begin([number, a, b, c]).finish() : this.performInside(number, a, b, c);
  }

  /** Starts a call that may block, and so may have to be cancelled. */
  beginWaiting(step: Step): SyscallProcess {
    return new SyscallProcess([...this.entering, ...this.limiting, ...this.sandboxing], step, true);
  }

  /** Starts a call, which may need a working folder or root of its own. */
  begin(step: Step, cwd?: number, root?: number): SyscallProcess {
    const moving: Step[] = [];
    if (root !== undefined && (this.nested || this.task.permitted & CAP_SYS_CHROOT)) {
      moving.push([NR.fchdir, root], [NR.chroot, HERE.address]);
    }
    if (cwd !== undefined) moving.push([NR.fchdir, cwd]);
    return new SyscallProcess([...this.entering, ...moving, ...this.limiting, ...this.sandboxing], step);
  }

  private get entering(): Step[] {
    return this.joining ? [...this.becoming, this.joining()] : this.becoming;
  }
}
