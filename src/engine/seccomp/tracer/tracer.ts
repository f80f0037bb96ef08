import { listNumbers, readStat } from "../../../system/proc.ts";
import { WAIT, waitChild } from "../../../system/process.ts";
import { sendSignal } from "../../../system/process-control.ts";
import {
  type InterruptedCall,
  PTRACE,
  PTRACE_EVENT,
  PTRACE_OPTION,
  ptrace,
  readInterruptedCall,
  restartAfterHandler,
  type Stop,
  takeStop,
} from "../../../system/ptrace.ts";
import { isTrapped } from "../../../system/seccomp-filter.ts";
import { ShortWrite, SYSCALL_STOP } from "../../../system/short-write.ts";
import { readSignalState, SIGNAL, signalBit } from "../../../system/signals.ts";
import type { Tracing } from "../process/tracing.ts";
import { waitsNatively } from "./native-waits.ts";
import { Starvation } from "./starvation.ts";

/** A child of `vfork` is left out: it runs no handler before it execs, and shells make one for most commands. */
const OPTIONS = PTRACE_OPTION.FORK | PTRACE_OPTION.CLONE | PTRACE_OPTION.EXEC | SYSCALL_STOP.option;

/**
 * Before Linux 7.4, a signal that arrives before the supervisor has received a trapped call cuts the call short, and a
 * handler without SA_RESTART turns that into EINTR, even for `mkdir`. So a process with such a handler is traced, with
 * the children that inherit it, until an exec, and when a signal interrupts one of its trapped calls, the handler is
 * made to return to the call.
 *
 * This runs on the launcher's main thread. Yama lets only an ancestor attach, each stop raises SIGCHLD there, and the
 * launcher's wait for any child is what passes a traced process's exit on to its parent.
 */
export class Tracer implements Tracing {
  /** The threads that were stepped into a handler, and stop again as it starts. */
  private readonly restarting = new Map<number, InterruptedCall>();
  /** By thread, the number of a waiting call that the supervisor ended for a signal. */
  private readonly due = new Map<number, number>();
  private readonly writing = new Map<number, ShortWrite>();
  private readonly leaving = new Set<number>();
  private readonly starvation = new Starvation();
  private commandStopped = false;
  private readonly listener = (): void => this.serve();

  /** `command` is the launcher's own child. */
  constructor(
    private readonly filter: Uint8Array,
    private readonly command: number,
  ) {
    process.prependListener("SIGCHLD", this.listener);
  }

  follow(tid: number): void {
    const seize = (each: number): boolean => ptrace(PTRACE.SEIZE, each, OPTIONS);
    // A thread that is not yet traced can start another meanwhile.
    for (let found = seize(tid); found; ) found = listNumbers(`/proc/${tid}/task`).filter(seize).length > 0;
  }

  release(tid: number): void {
    if (ptrace(PTRACE.INTERRUPT, tid)) this.leaving.add(tid);
  }

  letInterrupt(tid: number, call: number): void {
    this.due.set(tid, call);
  }

  close(): void {
    process.off("SIGCHLD", this.listener);
  }

  private serve(): void {
    for (let stop = takeStop(); stop; stop = takeStop()) this.resume(stop);
    if (!this.commandStopped || !waitChild(this.command, WAIT.CONTINUED | WAIT.NOHANG | WAIT.NOWAIT)) return;
    this.commandStopped = false;
    this.follow(this.command);
  }

  private resume({ tid, signal, event }: Stop): void {
    if (this.writing.get(tid)?.endsAt(signal) === false) return;
    this.writing.delete(tid);
    const call = this.restarting.get(tid);
    this.restarting.delete(tid);
    const inHandler = call && event === PTRACE_EVENT.SIGNAL && signal === SIGNAL.SIGTRAP;
    if (inHandler) restartAfterHandler(tid, call);
    const delivered = event === PTRACE_EVENT.SIGNAL && !inHandler && signal !== SYSCALL_STOP.signal ? signal : 0;
    if (this.leaving.delete(tid) || event === PTRACE_EVENT.EXEC || (delivered && this.starvation.affects(tid))) {
      this.due.delete(tid);
      ptrace(PTRACE.DETACH, tid, delivered);
    } else if (event === PTRACE_EVENT.STOP && signal !== SIGNAL.SIGTRAP) this.keepStopped(tid);
    else if (!delivered) ptrace(PTRACE.CONT, tid);
    else if (!this.finishWrite(tid, signal))
      ptrace(this.mustRestart(tid, signal) ? PTRACE.SINGLESTEP : PTRACE.CONT, tid, signal);
  }

  /** A traced thread is woken even by a signal that it ignores, which must not cost it the rest of a write. */
  private finishWrite(tid: number, signal: number): boolean {
    // These two come from the write itself.
    const write = signal === SIGNAL.SIGPIPE || signal === SIGNAL.SIGXFSZ ? undefined : ShortWrite.of(tid);
    if (!write || !(readSignalState(tid).ignored & signalBit(signal))) return false;
    this.writing.set(tid, write);
    write.begin();
    return true;
  }

  private mustRestart(tid: number, signal: number): boolean {
    const call = readInterruptedCall(tid);
    if (!call || !isTrapped(this.filter, call.number, call.arguments)) return false;
    const { pid, caught } = readSignalState(tid);
    // Where no handler runs, the kernel restarts the call by itself.
    if (!(caught & signalBit(signal))) return false;
    const due = this.due.get(tid) === call.number;
    this.due.delete(tid);
    if (due || waitsNatively(pid, tid, call)) return false;
    this.restarting.set(tid, call);
    return true;
  }

  /** A parent that traces its child cannot wait for the child's stop, so the command is let go until it is continued. */
  private keepStopped(tid: number): void {
    if (tid !== this.command) return void ptrace(PTRACE.LISTEN, tid);
    ptrace(PTRACE.DETACH, tid);
    this.commandStopped = true;
    // It runs for a moment before it stops anew, and the kernel does not announce the same stop twice.
    const announce = (): unknown =>
      this.commandStopped && readStat(tid)?.state === "R"
        ? setTimeout(announce, 1)
        : sendSignal(process.pid, SIGNAL.SIGCHLD);
    announce();
  }
}
