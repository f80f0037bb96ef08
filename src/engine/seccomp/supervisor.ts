import { ACTION, PROCESS, USES } from "../../compile/layout.ts";
import { Monitor, type Verdict } from "../../evaluate/monitor.ts";
import { type Bytes, type ObjectId, type Operation, toBytes } from "../../evaluate/operation.ts";
import type { Snapshot } from "../../evaluate/snapshot.ts";
import { Epoll } from "../../system/epoll.ts";
import { isOpenFor } from "../../system/lease.ts";
import { ERRNO, syscall } from "../../system/libc.ts";
import { NR } from "../../system/syscalls.ts";
import type { Actor, EngineEvents, RunSpec } from "../engine.ts";
import type { Call } from "./call.ts";
import type { Guarded } from "./failure.ts";
import { FamiliarFiles } from "./familiar.ts";
import { screenSockets } from "./hearing.ts";
import { HeldWrites } from "./held-writes.ts";
import { Holdings } from "./holdings.ts";
import { Ledger } from "./ledger.ts";
import { Lookups } from "./lookups.ts";
import { Names } from "./names.ts";
import { Persona } from "./persona.ts";
import { Resolver, type Target } from "./resolve.ts";
import { Spread } from "./spread.ts";
import { TRAIT, type Tracee, Tree } from "./tree.ts";

export const DENIED = -ERRNO.EPERM;

/** How long a call waits for a shell to finish setting up its pipeline. */
const SETTLING_MS = 1000;
const REQUESTS_REMEMBERED = 256;
const PERSONAS_REMEMBERED = 1024;

/** An operation and how to carry it out. */
export interface Plan {
  /** Absent for a call that only opens a way for labels. */
  operation?: Operation;
  /** Returns a negative errno on failure. */
  perform(): number;
  /** Moves labels over whatever the process gets by it, beyond what the operation itself does. */
  connect?(spread: Spread): void;
  /** The existing file that it opens for writing, which another process may be reading. */
  written?: Target;
  /** Once it is performed, names the file that it made. */
  created?(): ObjectId;
  /** Once it is committed. */
  after?(verdict: Verdict): void;
  /** Part of it has already happened, so the call cannot be tried again. */
  begun?: boolean;
}

/** Everything that the engine knows about a run, and the one place where a verdict is acted on. */
export class Supervisor {
  readonly epoll = new Epoll();
  readonly monitor: Monitor;
  readonly tree: Tree;
  readonly names: Names;
  readonly resolver: Resolver;
  readonly familiar: FamiliarFiles;
  readonly ledger: Ledger;
  readonly holdings = new Holdings(this);
  readonly lookups = new Lookups(this);
  readonly heldWrites = new HeldWrites(this);
  readonly persona: Persona;
  /** The pipes and sockets that the command was launched with. */
  readonly inherited = new Set<ObjectId>();
  /** Those of them that are its input and output, whose other ends are outside the run. */
  readonly standardStreams = new Set<ObjectId>();
  /** The `USES` bits of the layers, and a count of the changes to them. */
  uses: number;
  generation = 0;
  private requestCount = 0;

  constructor(
    spec: RunSpec,
    private readonly events: Pick<EngineEvents, "onReport" | "onRequest">,
  ) {
    this.monitor = new Monitor(spec.layers, spec.knownAgent);
    this.uses = this.monitor.uses;
    this.tree = new Tree(this.monitor, this.epoll);
    this.names = new Names(toBytes(spec.root), this.epoll);
    this.resolver = new Resolver(this.names);
    this.familiar = new FamiliarFiles(this.resolver);
    this.ledger = new Ledger(this.monitor);
    this.persona = Persona.ofSupervisor(spec.process.pid);
  }

  personaOf(tracee: Tracee, tid: number): Persona {
    if (!(tracee.traits & TRAIT.altered)) return this.persona;
    if (!tracee.personas || tracee.personas.size > PERSONAS_REMEMBERED) tracee.personas = new Map();
    const persona = tracee.personas.get(tid) ?? this.persona.of(tracee, tid);
    tracee.personas.set(tid, persona);
    return persona;
  }

  /** Judges, performs and commits. Returns the result for the call. */
  carryOut(call: Call, plan: Plan): number {
    const { monitor } = this;
    const { tracee } = call;
    const verdict = plan.operation && monitor.judge(tracee.state, plan.operation);
    if (verdict?.denied) return this.deny(tracee, verdict);
    const spread = this.mayMoveLabels(verdict)
      ? new Spread(this, tracee, { patient: !plan.begun && isPatient(call) })
      : undefined;
    const result = spread ? this.performWithLabels(tracee, plan, verdict, spread) : plan.perform();
    if (spread?.denied) return this.denyFor(tracee, spread);
    if (result < 0) return result;
    if (spread) this.keep(tracee, spread);
    if (!verdict) return result;
    this.tell(tracee, verdict);
    monitor.commit(verdict, plan.created?.());
    if (verdict.rulings.some(({ spends }) => spends.length)) this.tree.stamp(tracee);
    plan.after?.(verdict);
    return result;
  }

  mayMoveLabels(verdict: Verdict | undefined): boolean {
    if (this.monitor.hasLabels) return true;
    return verdict?.rulings.some(({ actions }) => actions.some(({ kind }) => kind === ACTION.label)) ?? false;
  }

  /** Reports the rules that fired, if any did. */
  tell(tracee: Tracee, verdict: Verdict, snapshot?: Snapshot, kills = verdict.kills): void {
    const { firings } = verdict;
    if (!firings.length) return;
    snapshot ??= this.monitor.snapshot(tracee.state, verdict);
    this.events.onReport({ kind: "rules", actor: this.actorOf(tracee), firings, snapshot, kills });
  }

  deny(tracee: Tracee, verdict: Verdict): number {
    this.tell(tracee, verdict);
    if (verdict.kills) this.tree.killWithDescendants(tracee);
    return DENIED;
  }

  /** Stops the operation that would bring a label to where a rule forbids it. Only the actor itself is ever killed. */
  denyFor(tracee: Tracee, { consequences }: Spread): number {
    let killing = false;
    for (const { holder, verdict, snapshot } of consequences) {
      const kills = verdict.kills && holder === tracee;
      if (verdict.denied) this.tell(tracee, verdict, snapshot, kills);
      killing ||= kills;
    }
    if (killing) this.tree.killWithDescendants(tracee);
    return DENIED;
  }

  keep(tracee: Tracee, spread: Spread): void {
    spread.settle();
    if (this.uses & USES.recv) for (const each of spread.changed) screenSockets(this, each);
    for (const { verdict, snapshot } of spread.consequences) this.tell(tracee, verdict, snapshot);
  }

  guard(tracee: Tracee, { op, target }: Guarded): number {
    this.events.onReport({ kind: "guard", actor: this.actorOf(tracee), op, target });
    return DENIED;
  }

  /** Passes a request to the launcher, which has the process's authority for one change. */
  request(tracee: Tracee, fd: number): number {
    const id = ++this.requestCount;
    tracee.requests.add(id);
    // Most requests only ask, and are never used.
    for (const old of tracee.requests) if (tracee.requests.size > REQUESTS_REMEMBERED) tracee.requests.delete(old);
    this.events.onRequest({ id, actor: this.actorOf(tracee), fd });
    return 0;
  }

  actorOf({ pid, state }: Tracee): Actor {
    return describeActor(pid, state.domain.id, Boolean(state.flags & PROCESS.harness), state.program);
  }

  close(): void {
    for (const part of [this.tree, this.heldWrites, this.names, this.epoll]) part.close();
  }

  private performWithLabels(tracee: Tracee, plan: Plan, verdict: Verdict | undefined, spread: Spread): number {
    const { monitor } = this;
    let result: number = DENIED;
    monitor.flow.tentatively(() => {
      const before = monitor.labelBits(tracee.state);
      const written = plan.written && monitor.labelBits(plan.written.stat.id);
      if (verdict) monitor.bringLabels(verdict);
      plan.connect?.(spread);
      if (plan.written && monitor.labelBits(plan.written.stat.id) !== written) {
        if (isOpenFor(plan.written.fd, "anything") !== false) spread.reach(plan.written.stat.id, "file");
      }
      if (monitor.labelBits(tracee.state) !== before) spread.from(tracee);
      spread.complete();
      if (!spread.denied) result = plan.perform();
      return result >= 0;
    });
    return result;
  }
}

export function describeActor(pid: number, domain: number, harness: boolean, program: Bytes): Actor {
  const session = syscall(NR.getsid, pid);
  return { pid, session: session > 0 ? session : pid, domain, harness, program };
}

export function isPatient({ deferredMs }: Call): boolean {
  return deferredMs === undefined || performance.now() - deferredMs < SETTLING_MS;
}
