import { attempt } from "./libc.ts";
import { ptrace } from "./ptrace.ts";
import { IS_ARM64, NR } from "./syscalls.ts";

const OPERATION = { GETREGS: 12, SETREGS: 13, SYSCALL: 24 } as const;
/** The option that marks a stop at a system call, and the signal that such a stop then shows. */
export const SYSCALL_STOP = { option: 1, signal: 0x85 } as const;

/** Indexes in x86-64's `struct user_regs_struct`, named for what they hold in `write` and `sendto`. */
const REGISTER = { result: 10, length: 12, buffer: 13, number: 15, pc: 16, count: 27 } as const;
const SYSCALL_BYTES = 2n;

function readRegisters(tid: number): BigInt64Array | undefined {
  const registers = new BigInt64Array(REGISTER.count);
  return attempt("ptrace", OPERATION.GETREGS, tid, 0, registers) < 0 ? undefined : registers;
}

const at = (registers: BigInt64Array | undefined, index: number): bigint => registers?.[index] ?? 0n;

/** A write that a traced thread has left unfinished, and is made to go on with. */
export class ShortWrite {
  private entered = false;

  private constructor(
    private readonly tid: number,
    private readonly registers: BigInt64Array,
  ) {}

  /** For a thread that is stopped for a signal. On arm64 the result has replaced the descriptor, so none is found. */
  static of(tid: number): ShortWrite | undefined {
    const registers = IS_ARM64 ? undefined : readRegisters(tid);
    if (!registers) return undefined;
    const [number, done] = [Number(at(registers, REGISTER.number)), at(registers, REGISTER.result)];
    const short = done > 0n && done < at(registers, REGISTER.length);
    return short && (number === NR.write || number === NR.sendto) ? new ShortWrite(tid, registers) : undefined;
  }

  /** Drops the signal, and has the thread make the call again for the rest. */
  begin(): void {
    const { registers } = this;
    const [rest, done] = [registers.slice(), at(registers, REGISTER.result)];
    rest[REGISTER.result] = at(registers, REGISTER.number);
    rest[REGISTER.buffer] = at(registers, REGISTER.buffer) + done;
    rest[REGISTER.length] = at(registers, REGISTER.length) - done;
    rest[REGISTER.pc] = at(registers, REGISTER.pc) - SYSCALL_BYTES;
    attempt("ptrace", OPERATION.SETREGS, this.tid, 0, rest);
    ptrace(OPERATION.SYSCALL, this.tid);
  }

  /**
   * Call at each later stop, until it returns true. The thread is then still stopped, and about to return from its
   * first call with all that has been written.
   */
  endsAt(signal: number): boolean {
    const { tid, registers } = this;
    if (signal === SYSCALL_STOP.signal && !this.entered) {
      this.entered = true;
      return !ptrace(OPERATION.SYSCALL, tid);
    }
    const more = this.entered ? at(readRegisters(tid), REGISTER.result) : 0n;
    if (more > 0n) registers[REGISTER.result] = at(registers, REGISTER.result) + more;
    attempt("ptrace", OPERATION.SETREGS, tid, 0, registers);
    return true;
  }
}
