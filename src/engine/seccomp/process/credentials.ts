import { CLONE } from "../../../system/constants.ts";
import {
  CredentialSteps,
  type Credentials,
  readCredentials,
  setCapabilities,
  threadKey,
} from "../../../system/credentials.ts";
import { readLink } from "../../../system/proc.ts";
import { PR } from "../../../system/process.ts";
import { RestrictedCaller } from "../../../system/restricted-caller.ts";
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
const CAP_SYS_PTRACE = 1n << 19n;

function credentialsOf(task: number | "thread-self"): Credentials {
  const credentials = readCredentials(task);
  if (!credentials) throw new Fault("the process's credentials cannot be read");
  return credentials;
}

export const holdsCapabilities = (): boolean => credentialsOf("thread-self").permitted !== 0n;

const idsOf = ({ uids, gids, groups }: Credentials): string => [uids, gids, groups].join("/");

/** The rights of one thread of the run, read from /proc and compared with the supervisor's. */
export class CallerCredentials extends RestrictedCaller {
  private readonly steps = new CredentialSteps();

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

  /** Its process's pids in the pid namespaces below the supervisor's, outermost first. */
  get innerPids(): number[] {
    return this.task.pids.slice(1);
  }
}
