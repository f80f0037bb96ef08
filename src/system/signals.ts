import { constants } from "node:os";
import { attempt, call } from "./libc.ts";

export const SIGNAL = constants.signals;
export const LAST_SIGNAL = 64;

const SIG = { DFL: 0n, IGN: 1n, BLOCK: 0, SETMASK: 2 } as const;
const SET_BYTES = 8;

/** A set of signals, in which bit `n - 1` stands for signal `n`. */
export type SignalSet = bigint;

export const signalBit = (signal: number): SignalSet => 1n << BigInt(signal - 1);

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
