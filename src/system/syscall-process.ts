import { dlopen } from "bun:ffi";
import { constants } from "node:os";
import { CLONE, MAP, PROT } from "./constants.ts";
import { call, close, ERRNO, errno, LIBC, Memory, syscall } from "./libc.ts";
import { hasExited, pidfdSignal } from "./pidfd.ts";
import { NR } from "./syscalls.ts";

/** A system call's number, then its arguments. */
export type Step = readonly number[];

/** Each step is eight 64-bit words: the number, six arguments and the result. */
const STEP = { result: 56, size: 64 } as const;

const SA_RESTORER = 0x4000000;
const SIG_UNBLOCK = 1;
const { SIGKILL, SIGUSR1 } = constants.signals;
const MOST_INTERRUPTS = 1000;

const MFD_CLOEXEC = 1;
const P_PIDFD = 3;
/** `WEXITED | __WALL`: such a process sends no SIGCHLD, and an ordinary wait for any child does not see it. */
const WAIT_FOR_EXIT = 0x40000004;
const PR_SET_PDEATHSIG = 1;
/** A signal handler needs room for all of the processor's registers. */
const STACK_BYTES = { plain: 256, interruptible: 16384 } as const;

interface Runner {
  start(stack: number, steps: number, pidfd: number): number;
  /** Steps after which SIGUSR1 makes a call that waits fail with EINTR. */
  catchSignal: Step[];
  /** The struct that those point to, kept from being collected. */
  action: Memory;
}

function load(): Runner {
  // Built from the .S file beside this one. Loaded here, so that importing this module needs no assembler.
  const { SYSCALL_PROCESS }: typeof import("../../build/assembly.js") = require("../../build/assembly.js");
  const code = Buffer.from(SYSCALL_PROCESS.code, "hex");
  // Mapped from a file like a library, since a binary built ahead of time may not make written memory executable.
  const file = call("memfd_create", "syscall-process", MFD_CLOEXEC);
  call("write", file, code, code.length);
  const program = call("mmap", 0, code.length, PROT.READ | PROT.EXEC, MAP.PRIVATE, file, 0);
  close(file);
  const addressOf = (label: string): number => program + (SYSCALL_PROCESS.labels[label] as number);
  const { clone } = dlopen(LIBC, { clone: { args: ["i64", "i64", "i32", "i64", "i64"], returns: "i32" } }).symbols;
  // The kernel's `struct sigaction`: the handler, its flags, where it returns to, and a set of signals.
  const action = new Memory(32);
  const fields = [addressOf("ignore_signal"), SA_RESTORER, addressOf("restore_after_signal"), 2 ** (SIGUSR1 - 1)];
  for (const [index, value] of fields.entries()) action.set64(index * 8, value);
  return {
    start: (stack, steps, pidfd) =>
      clone(addressOf("run_steps"), stack, CLONE.VM | CLONE.FILES | CLONE.PIDFD, steps, pidfd),
    catchSignal: [
      [NR.rt_sigaction, SIGUSR1, action.address, 0, 8],
      [NR.rt_sigprocmask, SIG_UNBLOCK, action.address + 24, 0, 8],
    ],
    action,
  };
}

let runner: Runner | undefined;

/**
 * System calls made by a short-lived process that shares this one's memory and descriptors. Unlike a
 * thread it can enter a user namespace, give up rights for good, block, and be killed.
 * The caller must have blocked every signal that it handles, since the handlers are shared too.
 */
export class SyscallProcess {
  /** The pids of those not yet reaped. */
  static readonly running = new Set<number>();
  /** Readable once it has ended. Negative, as an errno, if it could not start. */
  readonly pidfd: number;
  private readonly pid: number;
  private readonly memory: Memory;
  private readonly results: number[];

  /** `last` is made only if all of `preparation` succeeds. Only one that is `interruptible` may be cancelled. */
  constructor(preparation: Step[], last: Step, interruptible = false) {
    runner ??= load();
    const catching = interruptible ? runner.catchSignal : [];
    // A change of credentials clears the death signal, so it is asked for after the preparation.
    const steps = [...preparation, [NR.prctl, PR_SET_PDEATHSIG, SIGKILL], ...catching, last];
    const end = (steps.length + 1) * STEP.size;
    const memory = new Memory(end + STACK_BYTES[interruptible ? "interruptible" : "plain"]);
    for (const [index, step] of [...steps, [NR.exit]].entries()) {
      for (const [word, value] of step.entries()) memory.set64(index * STEP.size + word * 8, value);
      memory.set64(index * STEP.size + STEP.result, -ERRNO.EINTR);
    }
    this.memory = memory;
    this.results = steps.map((_, index) => index * STEP.size + STEP.result);
    const stack = memory.address + memory.size;
    this.pid = runner.start(stack - (stack % 16), memory.address, memory.address + end);
    this.pidfd = this.pid < 0 ? -errno() : (memory.i32[end >> 2] as number);
    if (this.pid > 0) SyscallProcess.running.add(this.pid);
  }

  /** Waits for it. The result is that of the step that failed, or else of the last; EINTR if it was cut short. */
  finish(): number {
    if (this.pidfd < 0) return this.pidfd;
    while (syscall(NR.waitid, P_PIDFD, this.pidfd, 0, WAIT_FOR_EXIT) === -ERRNO.EINTR);
    close(this.pidfd);
    SyscallProcess.running.delete(this.pid);
    const results = this.results.map((offset) => this.memory.get64(offset));
    return results.find((result) => result < 0) ?? (results.at(-1) as number);
  }

  /**
   * Ends it now. It may have finished first, so the result still counts. Killing it is the last resort: that could
   * come between its call's success and the storing of the result, which may be a descriptor.
   */
  cancel(): number {
    for (let sent = 0; sent <= MOST_INTERRUPTS; sent++) {
      pidfdSignal(this.pidfd, sent < MOST_INTERRUPTS ? SIGUSR1 : SIGKILL);
      if (hasExited(this.pidfd, 1)) break;
    }
    return this.finish();
  }
}
