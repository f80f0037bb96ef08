import { dlopen, ptr } from "bun:ffi";
import { O } from "./constants.ts";
import { attempt, call, ERRNO, LIBC, SystemError, syscall } from "./libc.ts";
import { NR } from "./syscalls.ts";

export const PR = {
  SET_PDEATHSIG: 1,
  SET_DUMPABLE: 4,
  SET_KEEPCAPS: 8,
  SET_NAME: 15,
  CAPBSET_DROP: 24,
  SET_SECUREBITS: 28,
  SET_MM: 35,
  SET_CHILD_SUBREAPER: 36,
  SET_NO_NEW_PRIVS: 38,
} as const;

/** A NULL-terminated `char **` and the strings that it points to, in one buffer. Each character is one byte. */
function stringArray(strings: string[]): BigUint64Array {
  const text = `${strings.join("\0")}\0`;
  const pointers = new BigUint64Array(new ArrayBuffer((strings.length + 2 + (text.length >> 3)) * 8));
  let offset = (strings.length + 1) * 8;
  Buffer.from(pointers.buffer).write(text, offset, "latin1");
  const base = ptr(pointers);
  for (const [index, string] of strings.entries()) {
    pointers[index] = BigInt(base + offset);
    offset += string.length + 1;
  }
  return pointers;
}

const cString = (bytes: string): Buffer => Buffer.from(`${bytes}\0`, "latin1");

/** Returns only on failure, with the errno. */
export function execve(path: string, argv: string[], environment: string[]): number {
  return -attempt("execve", cString(path), stringArray(argv), stringArray(environment));
}

const POSIX_SPAWN_SETPGROUP = 2;

/**
 * Starts a program with every descriptor that is not close-on-exec.
 * Unlike with `Bun.spawn`, the caller does the waiting, and so can see the child stop.
 */
export function spawnBare(path: string, argv: string[], environment: string[], ownGroup: boolean): number {
  const { posix_spawn } = dlopen(LIBC, {
    posix_spawn: { args: ["ptr", "ptr", "ptr", "ptr", "ptr", "ptr"], returns: "i32" },
  }).symbols;
  const pid = new Int32Array(1);
  // A `posix_spawnattr_t` begins with its flags, and all zeros is its default.
  const attributes = new Int16Array(256).fill(ownGroup ? POSIX_SPAWN_SETPGROUP : 0, 0, 1);
  const failure = posix_spawn(pid, cString(path), null, attributes, stringArray(argv), stringArray(environment));
  if (failure) throw new SystemError(failure, `cannot start ${path}`);
  return pid[0] as number;
}

/** Exits without Bun's clean-up, which would put the terminal's modes back as it found them. */
export function exitNow(status: number): never {
  for (;;) attempt("exit_group", status);
}

export const WAIT = {
  NOHANG: 1,
  STOPPED: 2,
  EXITED: 4,
  CONTINUED: 8,
  NOWAIT: 0x1000000,
  NOTHREAD: 0x20000000,
} as const;
const CLD = { EXITED: 1, TRAPPED: 4, STOPPED: 5, CONTINUED: 6 } as const;
const P = { ALL: 0, PID: 1 } as const;

const WAIT_ALL = 0x40000000;

/** Of any thread of this process. One that has ended and is yet to be reaped counts. */
export const hasChildren = (): boolean =>
  attempt("waitid", P.ALL, 0, 0, WAIT.EXITED | WAIT.NOHANG | WAIT.NOWAIT | WAIT_ALL) !== -ERRNO.ECHILD;

interface ChildEvent {
  pid: number;
  kind: "exited" | "killed" | "stopped" | "traced" | "continued";
  /** The exit status, or else the signal. */
  value: number;
}

/** `waitid` for one child, or for any. */
export function waitChild(pid: number | "any", options: number): ChildEvent | undefined {
  const info = new Int32Array(32);
  const result =
    pid === "any" ? attempt("waitid", P.ALL, 0, info, options) : attempt("waitid", P.PID, pid, info, options);
  const [, , code, , child = 0, , value = 0] = info;
  if (result < 0 || child === 0) return undefined;
  const kinds: Record<number, ChildEvent["kind"]> = {
    [CLD.EXITED]: "exited",
    [CLD.TRAPPED]: "traced",
    [CLD.STOPPED]: "stopped",
    [CLD.CONTINUED]: "continued",
  };
  return { pid: child, kind: kinds[code ?? 0] ?? "killed", value };
}

export const CAP = {
  DAC_READ_SEARCH: 2,
  SYS_MODULE: 16,
  SYS_RAWIO: 17,
  SYS_PTRACE: 19,
  SYS_ADMIN: 21,
  SYS_BOOT: 22,
  MAC_OVERRIDE: 32,
  MAC_ADMIN: 33,
  PERFMON: 38,
  BPF: 39,
  CHECKPOINT_RESTORE: 40,
} as const;

const CAPABILITY_VERSION_3 = 0x20080522;

/** Takes capabilities from every set of the calling thread. */
export function dropCapabilities(capabilities: number[]): void {
  const header = Uint32Array.of(CAPABILITY_VERSION_3, 0);
  // The effective, permitted and inheritable sets: their low words, then their high words.
  const sets = new Uint32Array(6);
  call("capget", header, sets);
  if (sets.every((word) => word === 0)) return;
  for (const capability of capabilities) {
    // This needs CAP_SETPCAP. Without it, no_new_privs alone keeps an exec from giving the capability back.
    attempt("prctl", PR.CAPBSET_DROP, capability);
    for (let set = 0; set < 3; set++) {
      const word = (capability >> 5) * 3 + set;
      sets[word] = (sets[word] as number) & ~(1 << (capability & 31));
    }
  }
  call("capset", header, sets);
}

const SECCOMP = {
  SET_MODE_FILTER: 1,
  NEW_LISTENER: 1 << 3,
  WAIT_KILLABLE_RECV: 1 << 5,
  RESTART_BEFORE_RECV: 1 << 6,
  INSTRUCTION_BYTES: 8,
} as const;

/**
 * Installs a classic BPF filter on the calling thread, puts its listener at `listener`, and writes `news` to `fd`.
 * Nothing is allocated in between: a garbage collection opens a file, and nobody would yet be there to answer.
 */
export function installFilter(program: Uint8Array, listener: number, fd: number, news: Uint8Array): void {
  const header = BigUint64Array.of(BigInt(program.length / SECCOMP.INSTRUCTION_BYTES), BigInt(ptr(program)));
  const [address, text, length] = [ptr(header), ptr(news), news.length];
  const { seccomp, dup3, write } = NR;
  // These keep signals from disturbing a trapped call. Kernels before 7.4 lack the one, and before 5.19 the other.
  const killable = SECCOMP.NEW_LISTENER | SECCOMP.WAIT_KILLABLE_RECV;
  let result = syscall(seccomp, SECCOMP.SET_MODE_FILTER, killable | SECCOMP.RESTART_BEFORE_RECV, address);
  if (result < 0) result = syscall(seccomp, SECCOMP.SET_MODE_FILTER, killable, address);
  if (result < 0) result = syscall(seccomp, SECCOMP.SET_MODE_FILTER, SECCOMP.NEW_LISTENER, address);
  if (result >= 0) result = syscall(dup3, result, listener, O.CLOEXEC);
  if (result >= 0) result = syscall(write, fd, text, length);
  if (result < 0) throw new SystemError(-result, "cannot install the seccomp filter");
}
