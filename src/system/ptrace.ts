import { attempt, call, Memory, syscall } from "./libc.ts";
import { IS_ARM64, NR } from "./syscalls.ts";

// Every operation but TRACEME must come from the thread that attached.

export const PTRACE = {
  TRACEME: 0,
  PEEKDATA: 2,
  POKEDATA: 5,
  CONT: 7,
  SINGLESTEP: 9,
  ATTACH: 16,
  DETACH: 17,
  GETREGSET: 0x4204,
  SETREGSET: 0x4205,
  SEIZE: 0x4206,
  INTERRUPT: 0x4207,
  LISTEN: 0x4208,
} as const;
export const PTRACE_OPTION = { FORK: 2, CLONE: 8, EXEC: 0x10 } as const;
/** Why a thread stopped. `SIGNAL`: one is about to be delivered to it. */
export const PTRACE_EVENT = { SIGNAL: 0, EXEC: 4, STOP: 128 } as const;

/** Results that never reach a program. The first becomes EINTR or a restart as the handler asks, the second a restart. */
export const ERESTARTSYS = 512;
export const ERESTARTNOINTR = 513;

/** Returns false if the thread is gone, or is not in a state to take the operation. */
export const ptrace = (operation: number, tid: number, data = 0): boolean =>
  syscall(NR.ptrace, operation, tid, 0, data) === 0;

export interface Stop {
  tid: number;
  signal: number;
  event: number;
}

const [P_ALL, P_PID] = [0, 1];
/** `WNOHANG | WSTOPPED | __WNOTHREAD | __WCLONE`, which leaves out ordinary children unless they are traced. */
const TRACED_STOPS = 0xa0000003;
const siginfo = new Memory(128);

/** Processes that are to stay stopped after their next exec, each with whether it has got there. */
export const heldAtExec = new Map<number, boolean>();

/** The next stop of one thread, or of any that this thread traces. Exits are left for another wait. */
export function takeStop(only?: number): Stop | undefined {
  if (syscall(NR.waitid, only ? P_PID : P_ALL, only, siginfo.address, TRACED_STOPS) < 0) return undefined;
  const [, , , , tid = 0, , status = 0] = siginfo.i32;
  const stop = tid ? { tid, signal: status & 0xff, event: status >> 8 } : undefined;
  if (stop?.event !== PTRACE_EVENT.EXEC || !heldAtExec.has(tid)) return stop;
  heldAtExec.set(tid, true);
  return takeStop(only);
}

/** Indexes in `struct user_regs_struct`, and byte offsets from the stack pointer as a signal handler starts. */
const LAYOUT = IS_ARM64
  ? { number: 8, arguments: [0, 1, 2, 3, 4, 5], result: 0, sp: 31, pc: 32, savedResult: 312, savedPc: 568 }
  : { number: 15, arguments: [14, 13, 12, 7, 9, 8], result: 10, sp: 19, pc: 16, savedResult: 152, savedPc: 176 };
const SYSCALL_BYTES = IS_ARM64 ? 4n : 2n;
const ARM64_SVC = 0xd4000001n;
const NATIVE_REGISTER_BYTES = 27 * 8;
const NT_PRSTATUS = 1;
const EINTR = 4n;
const registers = new Memory(34 * 8);
const words = new BigInt64Array(registers.bytes.buffer);

function readRegisters(tid: number): ((index: number) => bigint) | undefined {
  const vector = BigUint64Array.of(BigInt(registers.address), BigInt(registers.size));
  if (attempt("ptrace", PTRACE.GETREGSET, tid, NT_PRSTATUS, vector) < 0) return undefined;
  return (index) => words[index] as bigint;
}

/** For a thread that this thread traces, and that is stopped. */
export function setStackPointer(tid: number, address: bigint): void {
  const vector = BigUint64Array.of(BigInt(registers.address), BigInt(registers.size));
  call("ptrace", PTRACE.GETREGSET, tid, NT_PRSTATUS, vector);
  if (Number(vector[1]) < NATIVE_REGISTER_BYTES) throw new Error("it is a 32-bit program");
  words[LAYOUT.sp] = address;
  call("ptrace", PTRACE.SETREGSET, tid, NT_PRSTATUS, vector);
}

function peek(tid: number, address: bigint): bigint | undefined {
  const word = new BigInt64Array(1);
  return attempt("ptrace", PTRACE.PEEKDATA, tid, Number(address), word) < 0 ? undefined : word[0];
}

/** A system call that a signal has cut short. */
export interface InterruptedCall {
  number: number;
  arguments: bigint[];
  /** The address of the instruction that made it. */
  address: bigint;
}

/** For a thread that is stopped for a signal: the call that will fail with EINTR if the handler lacks SA_RESTART. */
export function readInterruptedCall(tid: number): InterruptedCall | undefined {
  const register = readRegisters(tid);
  if (!register) return undefined;
  const [number, pc] = [Number(register(LAYOUT.number)), register(LAYOUT.pc)];
  // By now arm64 has set the call up to be made again, and it undoes that if the handler lacks the flag.
  const interrupted = IS_ARM64
    ? BigInt.asUintN(32, peek(tid, pc) ?? 0n) === ARM64_SVC
    : number >= 0 && register(LAYOUT.result) === BigInt(-ERESTARTSYS);
  if (!interrupted) return undefined;
  return { number, arguments: LAYOUT.arguments.map(register), address: IS_ARM64 ? pc : pc - SYSCALL_BYTES };
}

/** For a thread that is stopped as a handler starts: if the handler would return to an EINTR, it returns to the call. */
export function restartAfterHandler(tid: number, call: InterruptedCall): void {
  const sp = readRegisters(tid)?.(LAYOUT.sp);
  if (sp === undefined) return;
  const [result, pc] = [sp + BigInt(LAYOUT.savedResult), sp + BigInt(LAYOUT.savedPc)];
  if (peek(tid, result) !== -EINTR || peek(tid, pc) !== call.address + SYSCALL_BYTES) return;
  // The result took the place of the first argument on arm64, and of the call's number on x86-64.
  const overwritten = IS_ARM64 ? (call.arguments[0] as bigint) : BigInt(call.number);
  syscall(NR.ptrace, PTRACE.POKEDATA, tid, Number(result), Number(overwritten));
  syscall(NR.ptrace, PTRACE.POKEDATA, tid, Number(pc), Number(call.address));
}
