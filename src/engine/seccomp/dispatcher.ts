import type { Attempt } from "../../evaluate/operation.ts";
import { ERRNO, SystemError } from "../../system/libc.ts";
import { Listener, type Notification } from "../../system/seccomp-listener.ts";
import { NR } from "../../system/syscalls.ts";
import { ROOT_DOMAIN } from "../engine.ts";
import type { LauncherLink } from "../launcher-link.ts";
import { settleExecs } from "./calls/exec.ts";
import { type Handler, trappedCalls } from "./calls/table.ts";
import { Failure, Fault, Guarded, RetryLater } from "./failure.ts";
import { Call, DENIED, GIVEN, WAITING } from "./notify/call.ts";
import { Loop, type Work } from "./notify/loop.ts";
import { isPlainRead } from "./notify/plain-read.ts";
import { SameProcessor } from "./notify/same-processor.ts";
import { SyncWakeUp } from "./notify/sync-wake-up.ts";
import { WaitingCalls } from "./notify/waiting-calls.ts";
import { exitStatusOf } from "./process/exit-status.ts";
import { actorOf, credentialsFor, describeActor, type Tracee } from "./process/tracee.ts";
import { ReaderPool } from "./readers/pool.ts";
import type { Supervisor } from "./supervisor.ts";
import { NeedsAnswer } from "./verdicts/questions.ts";

const EXECS = [NR.execve, NR.execveat];

/** Takes each trapped call to its handler, and makes sure that it is answered. */
export class Dispatcher implements Work {
  readonly loop: Loop;
  /** Until the command makes a trapped call other than an open for reading, or one that starts or ends a program. */
  hasOnlyRead = true;
  private readonly listener: Listener;
  private readonly syncWakeUp: SyncWakeUp;
  private readonly sameProcessor = new SameProcessor();
  private readonly readers: ReaderPool;
  private readonly waitingCalls: WaitingCalls;
  private readonly handlers: ([Handler, Attempt] | undefined)[] = [];

  constructor(
    readonly run: Supervisor,
    listener: number,
    private readonly launcher: LauncherLink,
  ) {
    this.listener = new Listener(listener);
    this.syncWakeUp = new SyncWakeUp(this.listener);
    this.readers = new ReaderPool(run, listener);
    this.waitingCalls = new WaitingCalls(this.listener, run.epoll, run.tracer, (call, rest) => {
      run.writeWatcher.drain();
      this.settle(call, rest);
    });
    this.loop = new Loop(listener, run.epoll.fd, launcher.input, this);
    run.tree.onExit = (tracee) => this.onExit(tracee);
    for (const [name, handler, op] of trappedCalls(run.coverage))
      if (NR[name] >= 0) this.handlers[NR[name]] = [handler, op];
  }

  /** Brings the state up to date with the exits and writes that have happened, before the launcher looks at it. */
  catchUp(): void {
    this.onEvents();
    this.run.writeWatcher.compare();
  }

  get otherSource(): number | undefined {
    return this.readers.source;
  }

  dropWaitingCalls(): void {
    this.readers.endRound();
    this.waitingCalls.evict();
  }

  onEvents(): void {
    this.sameProcessor.release();
    this.readers.endRound();
    this.run.writeWatcher.drain();
    this.run.epoll.dispatch();
  }

  onTick(nowMs: number): number {
    const { tree, records, openObjects } = this.run;
    this.waitingCalls.tick(nowMs);
    if (tree.needsSweep) tree.sweep();
    if (records.needsSweep) openObjects.sweep();
    return Math.min(this.waitingCalls.nextTickMs, this.sameProcessor.tick(nowMs));
  }

  onNotification(): void {
    const notification = this.readers.source === undefined ? this.listener.receive() : this.readers.receive();
    if (!notification) return;
    const { run } = this;
    this.syncWakeUp.beforeAnswer(notification.tid);
    run.writeWatcher.drain();
    let tracee: Tracee | undefined;
    let call: Call | undefined;
    try {
      // A process that execs makes no child before its next trapped call.
      tracee = run.tree.find(notification.tid, notification.number === NR.execve);
      if (!tracee) throw new Fault("the supervisor cannot tell where this process came from");
      tracee.memoryTrusted = false;
      // Its credentials may have changed with its program.
      if (tracee.execs.length) tracee.credentials = undefined;
      call = new Call(this.listener, notification, tracee, credentialsFor(run.credentials, tracee, notification.tid));
    } catch (error) {
      const [result, kept] = [this.refuse(notification, undefined, error), notification.copy()];
      run.reports.afterDelivery(() => this.listener.answer(kept, result));
    }
    if (call) this.settle(call);
    if (tracee) run.tree.ensureTagged(tracee);
    if (!this.loop.paused && this.readers.noteCall(notification, tracee)) {
      // A new thread would inherit the supervisor's pin, and a reader would not take off the caller's.
      this.sameProcessor.release();
      this.readers.start();
    }
    this.syncWakeUp.afterAnswer(this.readers.source !== undefined);
  }

  private handle(call: Call): number {
    if (call.tracee.execs.length && !settleExecs(this.run, call)) return DENIED;
    const handler = this.handlers[call.notification.number];
    this.hasOnlyRead &&= call.tracee.beforeCommand || handler?.[1] === "exec" || isPlainRead(call.notification);
    return handler?.[0](this.run, call) ?? -ERRNO.ENOSYS;
  }

  private settle(call: Call, rest?: () => number): void {
    this.readers.endRound();
    let result: number;
    try {
      result = rest ? rest() : this.handle(call);
    } catch (error) {
      if (error instanceof NeedsAnswer) return void this.ask(call, error);
      result =
        error instanceof RetryLater
          ? call.retry(error, () => this.handle(call))
          : this.refuse(call.notification, call, error);
    }
    const { reports } = this.run;
    this.sameProcessor.beforeAnswer(call, result === GIVEN);
    if (result === WAITING && call.wait) {
      if (reports.undelivered) reports.afterDelivery(() => {});
      this.waitingCalls.add(call, call.wait);
    } else if (reports.undelivered) {
      // Only this thread of the run waits, so that its reason is out before its tool call can end.
      call.notification = call.notification.copy();
      reports.afterDelivery(() => call.finish(result));
    } else call.finish(result);
  }

  /** Only this call waits for the answer, and like an operation in the kernel it is not interrupted by a signal. */
  private ask(call: Call, { question, subject }: NeedsAnswer): void {
    const { tree, writeWatcher } = this.run;
    // The program is running already if it is not the one that its exec was judged as.
    const running =
      question.command !== undefined && call.tracee.execs.length > 0 && !EXECS.includes(call.notification.number);
    call.notification = call.notification.copy();
    this.launcher.ask("onQuestion", [question], (allowed) => {
      if (!this.listener.isWaiting(call.notification)) return call.finish(DENIED);
      if (!allowed && running) tree.killWithDescendants(call.tracee);
      if (!allowed) return call.finish(DENIED);
      call.allowed = subject;
      call.relayPort = allowed === true ? undefined : allowed.relayPort;
      writeWatcher.drain();
      this.settle(call, call.afterAnswer);
    });
  }

  /** Whatever went wrong, the call does not happen. */
  private refuse(notification: Notification, call: Call | undefined, error: unknown): number {
    if (error instanceof Failure) return -error.errno;
    // A thread that has died explains any error, and needs no answer.
    if (!this.listener.isWaiting(notification)) return DENIED;
    const tracee = call?.tracee;
    if (error instanceof Guarded && tracee) return this.run.reports.guard(tracee, error);
    if (!(error instanceof Fault || error instanceof SystemError)) throw error;
    const actor = tracee ? actorOf(tracee) : describeActor(notification.tid, ROOT_DOMAIN, false, "");
    const op = this.handlers[notification.number]?.[1] ?? "tamper";
    const target = (error instanceof Fault && error.target) || call?.subject || actor.program;
    this.run.reports.fault(actor, op, target, error.message);
    return DENIED;
  }

  private onExit(tracee: Tracee): void {
    const { monitor, writeWatcher } = this.run;
    this.readers.endRound();
    this.readers.forget(tracee);
    this.waitingCalls.evict(tracee.pid);
    const awaited = monitor.awaitsExit(tracee.state);
    writeWatcher.drain();
    if (awaited) writeWatcher.compare();
    writeWatcher.depart(tracee);
    const { asks = [], observed = [] } = Object.groupBy(monitor.asksAtExit(tracee.state), ({ unawaited }) =>
      unawaited ? "observed" : "asks",
    );
    const status = awaited ? exitStatusOf(tracee) : 0;
    const { worktree } = monitor.exit(tracee.state, status);
    if (observed.length) this.run.reports.observe(tracee, observed, status);
    if (asks.length) {
      const question = { actor: actorOf(tracee), asks, snapshot: monitor.snapshot(tracee.state), status };
      this.loop.pause();
      this.launcher.ask("onQuestion", [question], () => this.loop.resume());
    }
    if (!worktree) return;
    this.loop.pause();
    this.launcher.ask("onWorktree", [], () => this.loop.resume());
  }
}
