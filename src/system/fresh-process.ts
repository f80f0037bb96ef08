import { closeSync, openSync, writeSync } from "node:fs";
import { call } from "./libc.ts";
import { listNumbers, procField, readProcFile, readStat } from "./proc.ts";
import { heldAtExec, PTRACE, PTRACE_EVENT, PTRACE_OPTION, ptrace, setStackPointer, takeStop } from "./ptrace.ts";
import { SIGNAL } from "./signals.ts";

// Changing the arguments and environment of another process, between its exec and its first instruction.

const STACK_ALIGNMENT = 16n;
const LONGEST_PAUSE_MS = 100;

const threadsOf = (pid: number): number[] => listNumbers(`/proc/${pid}/task`);
const tracerOf = (tid: number): number => Number(procField(readProcFile(`/proc/${tid}/status`) ?? "", "TracerPid"));

/** Traces a process until `release`, so that it stops after its next exec. Its parent sees nothing of that. */
export function holdAtExec(pid: number): void {
  // The seccomp engine may be tracing it already.
  if (tracerOf(pid) !== process.pid) call("ptrace", PTRACE.SEIZE, pid, 0, PTRACE_OPTION.EXEC);
  // Any thread can be the one that makes the call.
  for (const tid of threadsOf(pid)) ptrace(PTRACE.SEIZE, tid, PTRACE_OPTION.EXEC);
  heldAtExec.set(pid, false);
}

/** Passes signals on to a held process until it has made its exec. False if it ends first. */
export async function reachesExec(pid: number): Promise<boolean> {
  for (let turns = 0; ; turns++) {
    for (const tid of threadsOf(pid)) {
      const { event, signal } = takeStop(tid) ?? {};
      if (event === PTRACE_EVENT.STOP) ptrace(signal === SIGNAL.SIGTRAP ? PTRACE.CONT : PTRACE.LISTEN, tid);
      else if (event !== undefined) ptrace(PTRACE.CONT, tid, event === PTRACE_EVENT.SIGNAL ? signal : 0);
    }
    if (heldAtExec.get(pid)) return true;
    const { state = "Z", threads = 0 } = readStat(pid) ?? {};
    if (state === "Z" && threads <= 1) return false;
    // After an exec that failed, the process can go on for long.
    await Bun.sleep(Math.min(1 + (turns >> 8), LONGEST_PAUSE_MS));
  }
}

export function release(pid: number): void {
  heldAtExec.delete(pid);
  ptrace(PTRACE.DETACH, pid);
}

/**
 * A program finds its arguments, environment and auxiliary vector at its stack pointer. This writes new ones below
 * those of a process that is held at its exec, and points it there. /proc goes on showing the old ones.
 */
export function replaceArguments(pid: number, argv: string[], environment: string[]): void {
  const auxiliary = Buffer.from(readProcFile(`/proc/${pid}/auxv`) ?? "", "latin1");
  const strings = Buffer.from(`${[...argv, ...environment].join("\0")}\0`, "latin1");
  const pointers = new BigUint64Array(argv.length + environment.length + 3);
  const size = pointers.byteLength + auxiliary.length + strings.length;
  const stack = BigInt((readStat(pid)?.stackStart ?? 0) - size) & -STACK_ALIGNMENT;
  let end = stack + BigInt(size - strings.length);
  const place = ({ length }: string): bigint => {
    end += BigInt(length + 1);
    return end - BigInt(length + 1);
  };
  pointers.set([BigInt(argv.length), ...argv.map(place), 0n, ...environment.map(place), 0n]);
  using cleanUp = new DisposableStack();
  // Unlike `process_vm_writev`, a write to this file makes the stack grow as far as it needs.
  const memory = cleanUp.adopt(openSync(`/proc/${pid}/mem`, "r+"), closeSync);
  const bytes = Buffer.concat([new Uint8Array(pointers.buffer), auxiliary, strings]);
  if (writeSync(memory, bytes, 0, size, Number(stack)) !== size) throw new Error("its stack has no room");
  setStackPointer(pid, stack);
}
