import { constants } from "node:os";
import { KILLED, type Monitor, type Process, type Verdict } from "../../../evaluate/monitor.ts";
import type { ObjectId } from "../../../evaluate/operation.ts";
import type { Epoll } from "../../../system/epoll.ts";
import { check, close, ERRNO } from "../../../system/libc.ts";
import { isThreadOf } from "../../../system/other-process.ts";
import { pidfdOpen, pidfdSignal } from "../../../system/pidfd.ts";
import { listNumbers, procField, readProcFile, readStat } from "../../../system/proc.ts";
import { hasChildren } from "../../../system/process.ts";
import { killDescendants } from "../../../system/process-tree.ts";
import { Fault } from "../failure.ts";
import { Pidfds } from "./pidfds.ts";
import { Tags } from "./tags.ts";
import { type Inherited, Tracee } from "./tracee.ts";

/** What a child starts with, if it carries the tag under which this is kept. */
interface ForkState extends Inherited {
  state: Process;
  /** No process had its tag at the last sweep. */
  unused: boolean;
  /** A process with this tag has changed and could not be given a new one, so its children copy it instead. */
  outdated?: boolean;
}

const FIRST_SWEEP = 512;
const THREADS_REMEMBERED = 4096;

/**
 * The processes of a run. The supervisor hears of a `fork` before it happens, and so never learns the child's pid there.
 *
 * Each process carries a tag, which the kernel copies at fork, and gets a new one whenever its state changes. So a process that is seen for the first
 * time has the tag of the state that it was forked in, whatever has become of its parent.
 */
export class Tree {
  /** Called while the process still has its state. */
  onExit: (tracee: Tracee) => void = () => {};
  private readonly processes = new Map<number, Tracee>();
  private readonly threads = new Map<number, Tracee>();
  private readonly forkStates = new Map<number, ForkState>();
  private readonly rulesets = new Set<number>();
  /** No two live supervisors have the same pid, so runs do not share tags. A tag stays below 2^53. */
  private readonly firstTag = (process.pid + 1) * 2 ** 30;
  private readonly tags = new Tags();
  private readonly pidfds: Pidfds;
  private tagsGiven = 0;
  private nextSweep = FIRST_SWEEP;

  constructor(
    private readonly monitor: Monitor,
    epoll: Epoll,
  ) {
    this.pidfds = new Pidfds(epoll, {
      onExit: (tracee) => {
        this.processes.delete(tracee.pid);
        monitor.flow.permanently(() => this.onExit(tracee));
      },
      isAwaited: ({ state }) => monitor.awaitsExit(state),
    });
  }

  /** Adds the run's first process. `traits` say how it already differs from the supervisor. */
  launch(pid: number, traits: number): Tracee {
    const tracee = this.enrol(pid, check(pidfdOpen(pid), "pidfd_open"), this.monitor.launch());
    tracee.beforeCommand = true;
    this.update(tracee, (inherited) => (inherited.traits = traits));
    return tracee;
  }

  /**
   * The process of a thread, or undefined if it is gone or is not of this run. `tagLater` lets a new process's
   * call be answered before it gets a tag of its own, and must be followed by `ensureTagged`.
   */
  find(tid: number, tagLater = false): Tracee | undefined {
    const known = this.known(tid);
    if (known) return known;
    const owner = this.threads.get(tid);
    // A thread's exit goes unseen, so its id may be another's by now.
    if (owner && this.known(owner.pid) === owner && isThreadOf(owner.pid, tid)) return owner;
    const tag = this.tags.read(tid);
    const saved = this.forkStates.get(tag);
    if (!saved) return undefined;
    const pidfd = pidfdOpen(tid);
    if (pidfd >= 0) {
      const source = saved.outdated ? this.find(readStat(tid)?.parent ?? 0) : saved;
      if (!source) close(pidfd);
      const tracee = source && this.adopt(tid, pidfd, tag, source);
      if (tracee && source === saved) (tracee as Inherited).image = saved.image;
      if (tracee && !tagLater) this.retag(tracee);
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
  list(): Tracee[] {
    // The launcher adopts orphans, so once it has no child the run has no process, and /proc need not be searched.
    if (!hasChildren()) return [];
    return listNumbers("/proc").flatMap((pid) => this.find(pid) ?? []);
  }

  /**
   * Changes what the process's children inherit, and gives the process a new tag, so that children which it forked
   * earlier keep the old state. `change` may also alter the evaluator's state of the process.
   */
  update<Result>(tracee: Tracee, change: (inherited: Inherited) => Result): Result {
    const result = change(tracee);
    // Its exit may matter from now on.
    this.pidfds.of(tracee);
    this.retag(tracee);
    return result;
  }

  addTraits(tracee: Tracee, traits: number): void {
    if (traits & ~tracee.traits) this.update(tracee, (inherited) => (inherited.traits |= traits));
  }

  /** Takes over the descriptor of a Landlock ruleset that the process is putting on itself. */
  addRuleset(tracee: Tracee, ruleset: number): void {
    this.rulesets.add(ruleset);
    this.update(tracee, (inherited) => (inherited.rulesets = [...inherited.rulesets, ruleset]));
  }

  /** Records an allowed operation other than an exec. An approval that it used also covers later children. */
  commit(tracee: Tracee, verdict: Verdict, created?: ObjectId): void {
    this.monitor.commit(verdict, created);
    if (verdict.rulings.some(({ spends }) => spends.length)) this.retag(tracee);
  }

  /**
   * Makes the process's new labels its later children's too. With `sinceListing`, they also reach the children
   * that it forked since the last `list`, and one that it is forking now.
   */
  passOnLabels(tracee: Tracee, sinceListing: boolean): void {
    if (sinceListing) this.saveForkState(tracee);
    else this.retag(tracee);
  }

  /** Finishes a `find` that was told `tagLater`. */
  ensureTagged(tracee: Tracee): void {
    if (tracee.tagSource === "parent") this.retag(tracee);
  }

  killWithDescendants(tracee: Tracee): void {
    killDescendants(tracee.pid);
    this.kill(tracee);
  }

  kill(tracee: Tracee): void {
    pidfdSignal(tracee.pidfd, constants.signals.SIGKILL);
  }

  get needsSweep(): boolean {
    return this.forkStates.size >= this.nextSweep;
  }

  /** Drops the states whose tags no process carries any more. One sweep could miss a process, so it takes two. */
  sweep(): void {
    this.pidfds.noticeExits();
    const carried = new Set(this.list().map(({ tag }) => tag));
    const rulesets = new Set<number>();
    for (const [tag, saved] of this.forkStates) {
      if (saved.unused) this.discard(tag);
      else for (const ruleset of saved.rulesets) rulesets.add(ruleset);
      saved.unused = !carried.has(tag);
    }
    for (const ruleset of this.rulesets) if (!rulesets.has(ruleset) && this.rulesets.delete(ruleset)) close(ruleset);
    this.nextSweep = this.forkStates.size + FIRST_SWEEP + carried.size;
  }

  close(): void {
    this.pidfds.close();
    for (const ruleset of this.rulesets) close(ruleset);
    this.processes.clear();
  }

  private known(pid: number): Tracee | undefined {
    const tracee = this.processes.get(pid);
    return tracee && !this.pidfds.noticeExit(tracee) ? tracee : undefined;
  }

  private retag(tracee: Tracee): void {
    let tag: number;
    do tag = this.firstTag + (this.tagsGiven++ % 2 ** 30);
    while (this.forkStates.has(tag));
    tracee.tagSource = this.tags.write(tracee.pid, tag) ? "own" : "refused";
    if (tracee.tagSource === "own") tracee.tag = tag;
    this.saveForkState(tracee);
  }

  private saveForkState(tracee: Tracee): void {
    const { tag, state, traits, rulesets, image } = tracee;
    const old = this.forkStates.get(tag);
    if (tracee.tagSource !== "own") {
      if (old) old.outdated = true;
      return;
    }
    this.discard(tag);
    const copy = this.monitor.flow.permanently(() => this.monitor.fork(state));
    this.forkStates.set(tag, { state: copy, traits, rulesets, image, unused: false, outdated: old?.outdated });
  }

  private discard(tag: number): void {
    const saved = this.forkStates.get(tag);
    if (saved) this.monitor.exit(saved.state, KILLED);
    this.forkStates.delete(tag);
  }

  private adopt(pid: number, pidfd: number, tag: number, { state, traits, rulesets }: ForkState | Tracee): Tracee {
    const own = this.monitor.flow.permanently(() => this.monitor.fork(state));
    const tracee = this.enrol(pid, pidfd, own);
    tracee.tag = tag;
    const inherited: Inherited = tracee;
    inherited.traits = traits;
    inherited.rulesets = rulesets;
    return tracee;
  }

  private enrol(pid: number, pidfd: number, state: Process): Tracee {
    const tracee = new Tracee(pid, state, this.pidfds);
    this.pidfds.add(tracee, pidfd);
    this.processes.set(pid, tracee);
    return tracee;
  }
}
