import { constants } from "node:os";
import { KILLED, type Monitor, type Process } from "../../evaluate/monitor.ts";
import { POLL } from "../../system/constants.ts";
import type { Epoll } from "../../system/epoll.ts";
import { check, close, ERRNO, syscall } from "../../system/libc.ts";
import { pidfdOpen, pidfdSignal } from "../../system/pidfd.ts";
import { listNumbers, procField, readChildren, readProcFile, readStat } from "../../system/proc.ts";
import { NR } from "../../system/syscalls.ts";
import type { PendingExec } from "./calls/exec.ts";
import { Fault } from "./failure.ts";
import { Image } from "./image.ts";
import type { Persona } from "./persona.ts";
import type { Breach } from "./review.ts";
import { Tags } from "./tags.ts";

/** What a process or an ancestor did that the supervisor must allow for. Children inherit all of it. */
export const TRAIT = {
  /** Its credentials or namespaces may differ from the supervisor's. */
  altered: 1 << 0,
  /** So may its root folder and mounts. */
  rooted: 1 << 1,
  /** Another process may share its descriptor table. */
  sharesDescriptors: 1 << 2,
  /** It began without a label that its parent had. */
  freshened: 1 << 3,
  /** Its umask may differ from the supervisor's. */
  masked: 1 << 4,
} as const;

/** What the children that carry one tag start with. */
interface Heritage {
  state: Process;
  traits: number;
  rulesets: number[];
  execs: PendingExec[];
  image: Image;
  /** No process had its tag at the last sweep. */
  unused: boolean;
  /** A process that could not be given a new tag has changed, so a child with this one must go by its parent. */
  outdated?: boolean;
}

/** A process of the run. */
export class Tracee {
  tag = 0;
  stamped = false;
  ownsTag = false;
  traits = 0;
  /** Descriptors of the Landlock rulesets that it has put on itself. */
  rulesets: number[] = [];
  /** Calls of `execve` that were let through, and whose outcome is not yet known. */
  execs: PendingExec[] = [];
  /** What it runs, unless one of those has happened. */
  image = new Image();
  /** By thread, while nothing has changed them. */
  personas: Map<number, Persona> | undefined;
  /** It is the launched process, and still runs actplane rather than the command. */
  held = false;
  /** Something other than its own threads may write its memory. */
  exposed = false;
  /** Its last trapped call was let through on the strength of what its memory held. */
  trusted = false;
  /** Its requests that have not yet been used for a change. */
  readonly requests = new Set<number>();
  /** Descriptors that it must give up before it runs its command. */
  forfeits: Breach[] = [];
  /** What it passed to `exit_group`, where that is trapped. */
  exitStatus: number | undefined;

  constructor(
    readonly pid: number,
    readonly pidfd: number,
    readonly state: Process,
  ) {}
}

const FIRST_SWEEP = 512;
const THREADS_REMEMBERED = 4096;

/**
 * The processes of a run, followed without trapping `fork` or `exit`.
 *
 * Each process carries a tag, and gets a new one whenever its state changes. So a process that is seen for the first
 * time has the tag of the state that it was forked in, whatever has become of its parent.
 */
export class Tree {
  /** Called while the process still has its state. */
  onExit: (tracee: Tracee) => void = () => {};
  private readonly processes = new Map<number, Tracee>();
  private readonly threads = new Map<number, Tracee>();
  private readonly heritages = new Map<number, Heritage>();
  private readonly rulesets = new Set<number>();
  /** No two live supervisors have the same pid, so runs do not share tags. A tag stays below 2^53. */
  private readonly firstTag = (process.pid + 1) * 2 ** 30;
  private readonly tags = new Tags();
  private stamps = 0;
  private nextSweep = FIRST_SWEEP;

  constructor(
    private readonly monitor: Monitor,
    private readonly epoll: Epoll,
  ) {}

  launch(pid: number): Tracee {
    const tracee = this.enrol(pid, check(pidfdOpen(pid), "pidfd_open"), this.monitor.launch());
    tracee.held = true;
    return tracee;
  }

  /**
   * The process of a thread, or undefined if it is gone or is not of this run. With `stampLater`, the caller sees to it
   * that a new process gets a tag of its own.
   */
  find(tid: number, stampLater = false): Tracee | undefined {
    const known = this.processes.get(tid);
    if (known) return known;
    const owner = this.threads.get(tid);
    // A thread's exit goes unseen, so its id may be another's by now.
    if (owner && this.processes.get(owner.pid) === owner && syscall(NR.tgkill, owner.pid, tid, 0) === 0) return owner;
    const tag = this.tags.read(tid);
    const heritage = this.heritages.get(tag);
    if (!heritage) return undefined;
    const pidfd = pidfdOpen(tid);
    if (pidfd >= 0) {
      const source = heritage.outdated ? this.find(readStat(tid)?.parent ?? 0) : heritage;
      if (!source) close(pidfd);
      const tracee = source && this.adopt(tid, pidfd, tag, source);
      if (tracee && source === heritage) tracee.image = heritage.image;
      if (tracee && !stampLater) this.stamp(tracee);
      return tracee;
    }
    if (pidfd === -ERRNO.EMFILE || pidfd === -ERRNO.ENFILE) throw new Fault("the supervisor has too many files open");
    const pid = Number(procField(readProcFile(`/proc/${tid}/status`) ?? "", "Tgid"));
    const tracee = pid && pid !== tid ? this.find(pid) : undefined;
    if (this.threads.size >= THREADS_REMEMBERED) this.threads.clear();
    if (tracee) this.threads.set(tid, tracee);
    return tracee;
  }

  /** Every process of the run, including those that have not yet made a trapped call. */
  census(): Tracee[] {
    return listNumbers("/proc").flatMap((pid) => this.find(pid) ?? []);
  }

  /** Call after any change to the process: children that it forks from now on inherit the change. */
  stamp(tracee: Tracee): void {
    let tag: number;
    do tag = this.firstTag + (this.stamps++ % 2 ** 30);
    while (this.heritages.has(tag));
    tracee.stamped = true;
    tracee.ownsTag = this.tags.write(tracee.pid, tag);
    if (tracee.ownsTag) tracee.tag = tag;
    this.amend(tracee);
  }

  /** As `stamp`, but the change also reaches children forked since the last census, and one being forked now. */
  amend(tracee: Tracee): void {
    const { tag, state, traits, rulesets, image } = tracee;
    const old = this.heritages.get(tag);
    if (!tracee.ownsTag) {
      if (old) old.outdated = true;
      return;
    }
    this.discard(tag);
    const copy = this.monitor.flow.permanently(() => this.monitor.fork(state));
    // What was judged can be megabytes of arguments, and a heritage outlasts its process.
    const execs = tracee.execs.map(({ tid, before }) => ({ tid, before }));
    this.heritages.set(tag, { state: copy, traits, rulesets, execs, image, unused: false, outdated: old?.outdated });
  }

  /** Takes over the descriptor of a Landlock ruleset. */
  restrict(tracee: Tracee, ruleset: number): void {
    this.rulesets.add(ruleset);
    tracee.rulesets = [...tracee.rulesets, ruleset];
  }

  killWithDescendants({ pid }: Tracee): void {
    const doomed = [pid];
    for (const each of doomed) doomed.push(...readChildren(each));
    for (const each of doomed) this.kill(this.find(each));
  }

  kill(tracee: Tracee | undefined): void {
    if (tracee) pidfdSignal(tracee.pidfd, constants.signals.SIGKILL);
  }

  get needsSweep(): boolean {
    return this.heritages.size >= this.nextSweep;
  }

  /** Drops the heritages that no process can claim any more. One sweep could miss a process, so it takes two. */
  sweep(): void {
    const carried = new Set(this.census().map(({ tag }) => tag));
    const rulesets = new Set<number>();
    for (const [tag, heritage] of this.heritages) {
      if (heritage.unused) this.discard(tag);
      else for (const ruleset of heritage.rulesets) rulesets.add(ruleset);
      heritage.unused = !carried.has(tag);
    }
    for (const ruleset of this.rulesets) if (!rulesets.has(ruleset) && this.rulesets.delete(ruleset)) close(ruleset);
    this.nextSweep = this.heritages.size + FIRST_SWEEP + carried.size;
  }

  close(): void {
    for (const { pidfd } of this.processes.values()) close(pidfd);
    for (const ruleset of this.rulesets) close(ruleset);
    this.processes.clear();
  }

  private discard(tag: number): void {
    const heritage = this.heritages.get(tag);
    if (heritage) this.monitor.exit(heritage.state, KILLED);
    this.heritages.delete(tag);
  }

  private adopt(
    pid: number,
    pidfd: number,
    tag: number,
    { state, traits, rulesets, execs }: Heritage | Tracee,
  ): Tracee {
    const own = this.monitor.flow.permanently(() => this.monitor.fork(state));
    const tracee = this.enrol(pid, pidfd, own);
    tracee.tag = tag;
    tracee.traits = traits;
    tracee.rulesets = rulesets;
    // It may have been forked by the new program, before that made a trapped call.
    if (execs.length) tracee.execs = execs.map(({ before }) => ({ tid: pid, before }));
    return tracee;
  }

  private enrol(pid: number, pidfd: number, state: Process): Tracee {
    const tracee = new Tracee(pid, pidfd, state);
    const watched = this.epoll.watchOnce(pidfd, POLL.IN, () => {
      this.processes.delete(pid);
      this.onExit(tracee);
      close(pidfd);
    });
    if (watched < 0) close(pidfd);
    check(watched, "cannot watch a process");
    this.processes.set(pid, tracee);
    return tracee;
  }
}
