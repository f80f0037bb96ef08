import { copyToThread } from "../../../system/other-process.ts";
import { processGroupOf } from "../../../system/process-control.ts";
import { ERESTARTNOINTR } from "../../../system/ptrace.ts";
import { interruptsCalls, makeRestarting, SIGACTION } from "../../../system/sigaction.ts";
import { LAST_SIGNAL, readSignalState, SIGNAL, signalBit } from "../../../system/signals.ts";
import { RetryLater } from "../failure.ts";
import { type Call, PROCEED } from "../notify/call.ts";
import { readMemory } from "../process/memory.ts";
import type { Tracee } from "../process/tracee.ts";
import { isDebugged, isTracedByLauncher, needsTracer, WATCHED_SIGNALS } from "../process/tracing.ts";
import type { Parts } from "./parts.ts";

type Needs = Pick<Parts, "tree" | "tracer">;

// The calls that decide which processes the launcher traces, so that signals do not fail their trapped calls.

/** Their handlers are found as they are installed, or they can have none. */
const NEEDS_NO_LOOK = [...WATCHED_SIGNALS, SIGNAL.SIGKILL, SIGNAL.SIGSTOP];

function follow(run: Needs, tracee: Tracee, tid: number): void {
  if (!tracee.beforeCommand && !tracee.debuggedThreads.size && !readSignalState(tid).tracer) run.tracer.follow(tid);
}

export function sigaction(run: Needs, call: Call): number {
  const { tid, tracee } = call;
  const action = readMemory(tid, call.long(1), SIGACTION.size);
  if (!interruptsCalls(action)) return PROCEED;
  if (call.int(0) === SIGNAL.SIGCHLD && isDebugged(tid)) {
    // The launcher cannot trace it too, and a shell's `fork` would fail whenever an earlier child ended just then. The
    // C library passes a copy of the action, so the program's own stays as it is.
    makeRestarting(action);
    copyToThread(tid, call.long(1), action.bytes.subarray(0, SIGACTION.size));
  } else follow(run, tracee, tid);
  return PROCEED;
}

/** Such a timer can raise any signal. */
export function createTimer(run: Needs, call: Call): number {
  follow(run, call.tracee, call.tid);
  return PROCEED;
}

/** Call before letting a signal through. `pid` is as `kill` takes it, in the supervisor's pid namespace. */
export function followRecipients(run: Needs, call: Call, pid: number, signal: number): void {
  if (signal < 1 || signal > LAST_SIGNAL || NEEDS_NO_LOOK.includes(signal) || !needsTracer()) return;
  const group = pid === 0 ? processGroupOf(call.tid) : -pid;
  const recipients =
    pid > 0 ? [run.tree.find(pid)] : run.tree.list().filter((each) => processGroupOf(each.pid) === group);
  for (const each of recipients) {
    if (each && readSignalState(each.pid).caught & signalBit(signal)) follow(run, each, each.pid);
  }
}

/** A thread has only one tracer, so the launcher lets go of one that a debugger wants. */
export function yieldToDebugger(run: Needs, call: Call, tid: number): number {
  run.tree.find(tid)?.debuggedThreads.add(tid);
  if (!isTracedByLauncher(tid)) return PROCEED;
  run.tracer.release(tid);
  // The caller cannot stop while it waits for its answer, so it is sent back to make the call again.
  if (tid === call.tid) return -ERESTARTNOINTR;
  throw new RetryLater();
}
