import { CLONE } from "../../../system/constants.ts";
import {
  CredentialSteps,
  type Credentials,
  readCredentials,
  setCapabilities,
  threadKey,
} from "../../../system/credentials.ts";
import { Memory, syscall } from "../../../system/libc.ts";
import { readLink } from "../../../system/proc.ts";
import { PR } from "../../../system/process.ts";
import { type Step, SyscallProcess } from "../../../system/syscall-process.ts";
import { NR } from "../../../system/syscalls.ts";
import { Fault } from "../failure.ts";

/** What is needed of a thread's process. */
interface CredentialsOwner {
  pidfd: number;
  /** Descriptors of the Landlock rulesets that it is under. */
  rulesets: number[];
  unrestrictedThreads: Map<number, Set<string>>;
  credentials: Map<number, CallerCredentials> | undefined;
}

/** The namespaces that decide what a file under /proc or a device means. */
const NAMESPACES = { user: CLONE.NEWUSER, net: CLONE.NEWNET, ipc: CLONE.NEWIPC, uts: CLONE.NEWUTS } as const;
const THREADS_REMEMBERED = 1024;
const CAP_SYS_CHROOT = 1n << 18n;
const CAP_SYS_PTRACE = 1n << 19n;

function credentialsOf(task: number | "thread-self"): Credentials {
  const credentials = readCredentials(task);
  if (!credentials) throw new Fault("the process's credentials cannot be read");
  return credentials;
}

export const holdsCapabilities = (): boolean => credentialsOf("thread-self").permitted !== 0n;

const idsOf = ({ uids, gids, groups }: Credentials): string => [uids, gids, groups].join("/");

/**
 * Makes system calls on a thread's behalf with no more rights than it has. For nearly every thread those are the
 * supervisor's own, and the call is made directly. Otherwise a `SyscallProcess` first takes on the thread's.
 */
export class CallerCredentials {
  /**
   * The thread's namespaces or ids are not the supervisor's, so even a call that needs no rights can mean something
   * else to it.
   */
  foreign = false;
  /** In a user namespace below the supervisor's. */
  nested = false;
  /** The supervisor may look into processes that the thread may not. */
  private seesMore = false;
  /** Steps that take on its ids and namespaces, then its capabilities, then its Landlock rules. */
  private becoming: Step[] = [];
  private joining: (() => Step) | undefined;
  private limiting: Step[] = [];
  private sandboxing: Step[] = [];
  private sameRights = true;
  private readonly steps = new CredentialSteps();

  private constructor(private readonly task: Credentials) {}

  /** The supervisor's own, after it has put aside the capabilities that the command was launched without. */
  static ofSupervisor(command: number): CallerCredentials {
    const own = credentialsOf("thread-self");
    const caller = new CallerCredentials(own);
    if (!own.effective) return caller;
    // The supervisor keeps this capability, to read the memory of a process that takes another uid.
    const kept = own.effective & CAP_SYS_PTRACE;
    const theirs = credentialsOf(command);
    if (idsOf(theirs) === idsOf(own)) own.effective &= theirs.effective;
    setCapabilities(own.effective | kept, own.permitted);
    caller.seesMore = (kept & ~own.effective) !== 0n;
    caller.limiting = [caller.steps.capabilities(own.effective, own.effective)];
    return caller;
  }

  /** Whether the thread has the same ids and rights as the one that this was made for. */
  matches(tid: number): boolean {
    const theirs = credentialsOf(tid);
    return idsOf(theirs) === idsOf(this.task) && theirs.effective === this.task.effective;
  }

  /** Called on the supervisor's own, to get those of a thread of the run. */
  of(tracee: CredentialsOwner, tid: number): CallerCredentials {
    if (!tracee.credentials || tracee.credentials.size > THREADS_REMEMBERED) tracee.credentials = new Map();
    return tracee.credentials.getOrInsertComputed(tid, () => this.read(tracee, tid));
  }

  private read(tracee: CredentialsOwner, tid: number): CallerCredentials {
    const [own, theirs] = [this.task, credentialsOf(tid)];
    const caller = new CallerCredentials(theirs);
    let namespaces = 0;
    for (const [name, flag] of Object.entries(NAMESPACES)) {
      if (readLink(`/proc/${tid}/ns/${name}`) !== readLink(`/proc/self/ns/${name}`)) namespaces |= flag;
    }
    const sameIds = idsOf(theirs) === idsOf(own);
    caller.seesMore = this.seesMore;
    caller.nested = (namespaces & CLONE.NEWUSER) !== 0;
    caller.foreign = namespaces !== 0 || !sameIds;
    // Capabilities inside a user namespace are not those outside it, even where the bits are the same.
    caller.sameRights = sameIds && theirs.effective === own.effective && !(caller.nested && theirs.effective);
    const raise = caller.steps.capabilities(own.permitted, own.permitted);
    if (own.permitted) caller.becoming.push(raise);
    if (!sameIds) caller.becoming.push(...caller.steps.ids(own, theirs), raise);
    if (namespaces) caller.joining = () => [NR.setns, tracee.pidfd, namespaces];
    caller.limiting = [caller.steps.capabilities(theirs.effective, theirs.effective)];
    const rulesets = tracee.rulesets.filter((each) => !tracee.unrestrictedThreads.get(each)?.has(threadKey(tid)));
    caller.sandboxing = rulesets.map((ruleset) => [NR.landlock_restrict_self, ruleset, 0]);
    if (rulesets.length) caller.sandboxing.unshift([NR.prctl, PR.SET_NO_NEW_PRIVS, 1]);
    return caller;
  }

  get uid(): number {
    return this.task.uids[3] as number;
  }

  /** Whether a call made directly is one that the thread could have made. */
  get direct(): boolean {
    return this.sameRights && this.sandboxing.length === 0;
  }

  /** Its process's pids in the pid namespaces below the supervisor's, outermost first. */
  get innerPids(): number[] {
    return this.task.pids.slice(1);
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

const HERE = new Memory(2);
HERE.setString(".");
