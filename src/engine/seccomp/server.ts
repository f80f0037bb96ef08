import type { Attempt } from "../../evaluate/operation.ts";
import { ERRNO, SystemError } from "../../system/libc.ts";
import { NR } from "../../system/syscalls.ts";
import { type EngineEvents, ROOT_DOMAIN, type RunSpec } from "../engine.ts";
import { Call, PARKED } from "./call.ts";
import { settleExecs } from "./calls/exec.ts";
import type { Handler, trappedCalls } from "./calls/table.ts";
import { exitStatusOf } from "./exit-status.ts";
import { Failure, Fault, Guarded } from "./failure.ts";
import { Handover } from "./handover.ts";
import { Listener, type Notice } from "./listener.ts";
import { Loop, type Work } from "./loop.ts";
import { Parking } from "./parking.ts";
import { Unsettled } from "./spread.ts";
import { DENIED, describeActor, Supervisor } from "./supervisor.ts";
import type { Tracee } from "./tree.ts";

/** Takes each notice to its handler, and makes sure that it is answered. */
export class Server implements Work {
  readonly run: Supervisor;
  private readonly listener: Listener;
  private readonly handover: Handover;
  private readonly loop: Loop;
  private readonly parking: Parking;
  private readonly handlers: ([Handler, Attempt] | undefined)[] = [];
  private readonly events: EngineEvents;

  constructor(spec: RunSpec, listener: number, calls: ReturnType<typeof trappedCalls>) {
    const { events } = spec;
    this.events = events;
    const onRequest: EngineEvents["onRequest"] = (request) => {
      this.loop.yield();
      events.onRequest(request);
    };
    this.run = new Supervisor(spec, { onReport: (report) => events.onReport(report), onRequest });
    this.listener = new Listener(listener);
    this.handover = new Handover(this.listener);
    this.parking = new Parking(this.listener, this.run.epoll, (call, rest) => {
      this.run.heldWrites.drain();
      this.settle(call, rest);
    });
    this.loop = new Loop(listener, this.run.epoll.fd, this);
    this.run.tree.onExit = (tracee) => this.onExit(tracee);
    for (const [name, handler, op] of calls) if (NR[name] >= 0) this.handlers[NR[name]] = [handler, op];
  }

  /** Runs something that the launcher asks for, on a state that has caught up with the run. */
  upToDate<Result>(work: () => Result): Result {
    return this.loop.withoutSignals(() => {
      this.onEvents();
      this.run.heldWrites.compare();
      return work();
    });
  }

  stop(): void {
    this.loop.stop();
    this.loop.withoutSignals(() => this.parking.evict());
  }

  onEvents(): void {
    this.run.heldWrites.drain();
    this.run.epoll.dispatch();
  }

  onTick(nowMs: number): number {
    const { tree, ledger, holdings } = this.run;
    this.parking.tick(nowMs);
    if (tree.needsSweep) tree.sweep();
    if (ledger.needsSweep) holdings.sweep();
    return this.parking.patienceMs;
  }

  onError(error: Error): void {
    this.events.onFailure(error);
  }

  onNotice(): void {
    const notice = this.listener.receive();
    if (!notice) return;
    const { run } = this;
    this.handover.adapt();
    run.heldWrites.drain();
    let tracee: Tracee | undefined;
    let call: Call | undefined;
    try {
      // An exec that is let through stamps its process anyway.
      tracee = run.tree.find(notice.tid, notice.number === NR.execve);
      if (!tracee) throw new Fault("the supervisor cannot tell where this process came from");
      tracee.trusted = false;
      // Its credentials may have changed with its program.
      if (tracee.execs.length) tracee.personas = undefined;
      call = new Call(this.listener, notice, tracee, run.personaOf(tracee, notice.tid));
    } catch (error) {
      this.listener.answer(notice, this.refuse(notice, undefined, error));
    }
    if (call) this.settle(call);
    if (tracee && !tracee.stamped) run.tree.stamp(tracee);
  }

  private handle(call: Call): number {
    if (call.tracee.execs.length && !settleExecs(this.run, call)) return DENIED;
    return this.handlers[call.notice.number]?.[0](this.run, call) ?? -ERRNO.ENOSYS;
  }

  private settle(call: Call, rest?: () => number): void {
    let result: number;
    try {
      result = rest ? rest() : this.handle(call);
    } catch (error) {
      if (error instanceof Unsettled) call.deferredMs ??= performance.now();
      result =
        error instanceof Unsettled
          ? call.park({ resume: () => this.handle(call) })
          : this.refuse(call.notice, call, error);
    }
    if (result === PARKED && call.wait) this.parking.add(call, call.wait);
    else call.finish(result);
  }

  /** Whatever went wrong, the call does not happen. */
  private refuse(notice: Notice, call: Call | undefined, error: unknown): number {
    if (error instanceof Failure) return -error.errno;
    // A thread that has died explains any error, and needs no answer.
    if (!this.listener.isWaiting(notice)) return DENIED;
    const tracee = call?.tracee;
    if (error instanceof Guarded && tracee) return this.run.guard(tracee, error);
    if (!(error instanceof Fault || error instanceof SystemError)) throw error;
    const actor = tracee ? this.run.actorOf(tracee) : describeActor(notice.tid, ROOT_DOMAIN, false, "");
    const op = this.handlers[notice.number]?.[1] ?? "tamper";
    const target = (error instanceof Fault && error.target) || call?.subject || actor.program;
    this.events.onReport({ kind: "fault", actor, op, target, cause: error.message });
    return DENIED;
  }

  private onExit(tracee: Tracee): void {
    const { monitor, heldWrites } = this.run;
    this.parking.evict(tracee.pid);
    const awaited = monitor.awaitsExit(tracee.state);
    heldWrites.drain();
    if (awaited) heldWrites.compare();
    heldWrites.depart(tracee);
    const { worktree } = monitor.exit(tracee.state, awaited ? exitStatusOf(tracee) : 0);
    if (worktree) this.loop.pauseFor(this.events.onWorktree());
  }
}
