import { constants } from "node:os";
import { attempt, call } from "./libc.ts";
import { procField, readProcFile } from "./proc.ts";

export const SIGNAL = constants.signals;
export const LAST_SIGNAL = 64;

const SIG = { DFL: 0n, IGN: 1n, BLOCK: 0, SETMASK: 2 } as const;
const SET_BYTES = 8;

/** A set of signals, in which bit `n - 1` stands for signal `n`. */
export type SignalSet = bigint;

export const signalBit = (signal: number): SignalSet => 1n << BigInt(signal - 1);

const IGNORED_BY_DEFAULT = [SIGNAL.SIGCHLD, SIGNAL.SIGCONT, SIGNAL.SIGURG, SIGNAL.SIGWINCH]
  .map(signalBit)
  .reduce((set, bit) => set | bit);

interface SignalState {
  /** Of its process. */
  pid: number;
  threads: number;
  /** The thread that traces it, or 0. */
  tracer: number;
  caught: SignalSet;
  /** By its own wish, or by default. */
  ignored: SignalSet;
  /** Whether a signal that it neither blocks nor ignores is pending for the thread, and for its whole process. */
  signalled: boolean;
  processSignalled: boolean;
}

/** All zero for a thread that is gone. */
export function readSignalState(tid: number): SignalState {
  const status = readProcFile(`/proc/${tid}/status`) ?? "";
  const number = (name: string): number => Number(procField(status, name) ?? 0);
  const set = (name: string): SignalSet => BigInt(`0x${procField(status, name) ?? 0}`);
  const caught = set("SigCgt");
  const ignored = set("SigIgn") | (IGNORED_BY_DEFAULT & ~caught);
  // The kernel queues even an ignored signal for a thread that is traced.
  const heeded = ~(set("SigBlk") | ignored);
  return {
    pid: number("Tgid"),
    threads: number("Threads"),
    tracer: number("TracerPid"),
    caught,
    ignored,
    signalled: (set("SigPnd") & heeded) !== 0n,
    processSignalled: (set("ShdPnd") & heeded) !== 0n,
  };
}

/** The kernel's `struct sigaction`, which begins with the handler. */
const action = (handler: bigint = SIG.DFL) => BigUint64Array.of(handler, 0n, 0n, 0n);

export function setIgnored(signal: number, ignored: boolean): void {
  attempt("rt_sigaction", signal, action(ignored ? SIG.IGN : SIG.DFL), 0, SET_BYTES);
}

/** Sets the calling thread's mask. */
export function setBlocked(signals: SignalSet): void {
  call("rt_sigprocmask", SIG.SETMASK, BigUint64Array.of(signals), 0, SET_BYTES);
}

/** Takes the signal's default action on this process now, whatever handler it has. A stop returns once continued. */
export function raiseDefault(signal: number): void {
  const previous = action();
  const changed = attempt("rt_sigaction", signal, action(), previous, SET_BYTES) === 0;
  attempt("tgkill", process.pid, attempt("gettid"), signal);
  if (changed) attempt("rt_sigaction", signal, previous, 0, SET_BYTES);
}
