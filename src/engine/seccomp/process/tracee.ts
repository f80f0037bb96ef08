import { PROCESS } from "../../../compile/layout.ts";
import type { Process, Verdict } from "../../../evaluate/monitor.ts";
import type { Bytes, Exec, ObjectId } from "../../../evaluate/operation.ts";
import { sessionOf } from "../../../system/process-control.ts";
import type { Actor } from "../../engine.ts";
import type { CallerCredentials } from "./credentials.ts";
import { Image, type ImageMark } from "./image.ts";

/** What a process or an ancestor did that the supervisor must allow for. Children inherit all of it. */
export const TRAIT = {
  /** Its credentials or namespaces may differ from the supervisor's. */
  ownCredentials: 1 << 0,
  /** Its root folder and mounts may differ from the supervisor's. */
  ownRoot: 1 << 1,
  /** Another process may share its descriptor table. */
  sharesDescriptors: 1 << 2,
  /** It began without a label that its parent had, as `fresh` in a policy allows. */
  lostLabel: 1 << 3,
  /** Its umask may differ from the supervisor's. */
  ownUmask: 1 << 4,
} as const;

/**
 * A call of `execve` that was let through. Whether it succeeded shows at the process's next trapped call, which comes
 * no later than its next `fork`.
 */
export interface PendingExec {
  tid: number;
  /** The image that made the call. If the process still runs it, the exec has not happened. */
  before: ImageMark;
  command: Exec & { isRunBy(tid: number): boolean };
  verdict: Verdict;
  /** How many times the layers had changed when the verdict was given. */
  generation: number;
}

/** What a child gets from its parent, besides the evaluator's state. Only `Tree` can change it. */
export interface Inherited {
  /** `TRAIT` bits. */
  traits: number;
  /** The supervisor's descriptors of the Landlock rulesets that the process has put on itself. */
  rulesets: number[];
  /** What the process runs, unless a pending exec has happened. */
  image: Image;
}

/** A process of the run. */
export class Tracee {
  readonly traits: number = 0;
  readonly rulesets: number[] = [];
  readonly image: Image = new Image();
  execs: PendingExec[] = [];
  /** Where its last relative path seemed to start, with a slash at the end. It may have moved since. */
  workingFolder: Bytes | undefined;
  /** The tag that it carries, which is its parent's until it is given one. */
  tag = 0;
  /** `refused`: the kernel did not let the supervisor give it a tag of its own. */
  tagSource: "parent" | "own" | "refused" = "parent";
  /** By thread id. Dropped by any call that could change them. */
  credentials: Map<number, CallerCredentials> | undefined;
  /** It is the launched process, and still runs actplane rather than the command. */
  beforeCommand = false;
  /** Its next Landlock ruleset is actplane's own, and not a sandbox that calls made for it must stay within. */
  enteringLandlockDomain = false;
  /** Something other than its own threads may write its memory. */
  memoryExposed = false;
  /** Its last trapped call was let through because of what its memory held, which the kernel will read again. */
  memoryTrusted = false;
  /** The ids of its control calls that have not yet been used for a change. */
  readonly controlIds = new Set<number>();
  /** What it was started with and a rule forbids it to use. These are taken away when it execs its command. */
  forbiddenDescriptors: { fd: number | undefined; id: ObjectId | undefined; verdict: Verdict }[] = [];
  /** For each of its `rulesets`, the threads that were there before it and have not taken it on, by `threadKey`. */
  readonly unrestrictedThreads = new Map<number, Set<string>>();
  /** Those of its threads that a debugger has asked for. The launcher then no longer traces the process. */
  readonly debuggedThreads = new Set<number>();
  /** What it passed to `exit_group`, where that is trapped. */
  exitStatus: number | undefined;

  constructor(
    readonly pid: number,
    readonly state: Process,
    private readonly pidfds: { of(tracee: Tracee): number },
  ) {}

  /** Negative if the process has gone. Use it at once, and do not close it. */
  get pidfd(): number {
    return this.pidfds.of(this);
  }
}

export function describeActor(pid: number, domain: number, harness: boolean, program: Bytes): Actor {
  const session = sessionOf(pid);
  return { pid, session: session > 0 ? session : pid, domain, harness, program };
}

export function actorOf({ pid, state }: Tracee): Actor {
  return describeActor(pid, state.domain.id, Boolean(state.flags & PROCESS.harness), state.program);
}

/** The rights with which to act for a thread. `supervisor` are the supervisor's own, which nearly every thread has. */
export function credentialsFor(supervisor: CallerCredentials, tracee: Tracee, tid: number): CallerCredentials {
  return tracee.traits & TRAIT.ownCredentials ? supervisor.of(tracee, tid) : supervisor;
}
