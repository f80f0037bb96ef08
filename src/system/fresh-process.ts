import { closeSync, openSync, writeSync } from "node:fs";
import { attempt, call } from "./libc.ts";
import { readProcFile, readStat } from "./proc.ts";
import { PTRACE, ptrace, setStackPointer } from "./ptrace.ts";
import { SIGNAL } from "./signals.ts";

// Changing the arguments and environment of another process, between its exec and its first instruction.

const STACK_ALIGNMENT = 16n;

/** For a process that waits inside `execve`: it stops as it leaves the kernel, whether or not the call succeeded. */
export const stopAfterExec = (pid: number): void => void attempt("tgkill", pid, pid, SIGNAL.SIGSTOP);

/** Of a process that is stopped, the last word but one of this file. */
const stackPointerOf = (pid: number): number => Number(readProcFile(`/proc/${pid}/syscall`)?.split(" ").at(-2));

/** Whether a stopped process has just been loaded: its stack is still as the kernel made it. */
export const isFresh = (pid: number): boolean => stackPointerOf(pid) === readStat(pid)?.stackStart;

/**
 * A program finds its arguments, environment and auxiliary vector at its stack pointer. This writes new ones below
 * those of a stopped, fresh process, and points it there. /proc goes on showing the old ones.
 */
export function replaceArguments(pid: number, argv: string[], environment: string[]): void {
  const auxiliary = Buffer.from(readProcFile(`/proc/${pid}/auxv`) ?? "", "latin1");
  const strings = Buffer.from(`${[...argv, ...environment].join("\0")}\0`, "latin1");
  const pointers = new BigUint64Array(argv.length + environment.length + 3);
  const size = pointers.byteLength + auxiliary.length + strings.length;
  const stack = BigInt(stackPointerOf(pid) - size) & -STACK_ALIGNMENT;
  let end = stack + BigInt(size - strings.length);
  const place = ({ length }: string): bigint => {
    end += BigInt(length + 1);
    return end - BigInt(length + 1);
  };
  pointers.set([BigInt(argv.length), ...argv.map(place), 0n, ...environment.map(place), 0n]);
  using cleanUp = new DisposableStack();
  call("ptrace", PTRACE.SEIZE, pid, 0, 0);
  cleanUp.defer(() => void ptrace(PTRACE.DETACH, pid));
  // Unlike `process_vm_writev`, a write to this file makes the stack grow as far as it needs.
  const memory = cleanUp.adopt(openSync(`/proc/${pid}/mem`, "r+"), closeSync);
  const bytes = Buffer.concat([new Uint8Array(pointers.buffer), auxiliary, strings]);
  if (writeSync(memory, bytes, 0, size, Number(stack)) !== size) throw new Error("its stack has no room");
  setStackPointer(pid, stack);
}
