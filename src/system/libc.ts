import { dlopen, FFIType, type Pointer, ptr, toArrayBuffer } from "bun:ffi";
import { constants } from "node:os";
import { NR, type SyscallName } from "./syscalls.ts";

/** For `dlopen`, where a function of the C library is needed and no system call will do. */
export const LIBC = "libc.so.6";

const { symbols } = dlopen(LIBC, {
  syscall: { args: ["i64", "i64", "i64", "i64", "i64", "i64", "i64"], returns: FFIType.i64_fast },
  __errno_location: { returns: "ptr" },
  strerror: { args: ["i32"], returns: "cstring" },
});

export const ERRNO = constants.errno;

/** Each thread loads this module afresh, and so views its own errno. */
const errnoCell = new Int32Array(toArrayBuffer(symbols.__errno_location() as Pointer, 0, 4));

/** What the last C function left in errno. Read it at once. */
export function errno(): number {
  return errnoCell[0] as number;
}

export class SystemError extends Error {
  constructor(
    readonly errno: number,
    what: string,
  ) {
    super(`${what}: ${symbols.strerror(errno)}`);
  }
}

/** Makes a system call without allocating. As in the kernel, a failure is a negative errno. */
export function syscall(number: number, a = 0, b = 0, c = 0, d = 0, e = 0, f = 0): number {
  const result = symbols.syscall(number, a, b, c, d, e, f) as number;
  return result === -1 ? -(errnoCell[0] as number) : result;
}

/** A string goes as NUL-terminated UTF-8, and a typed array as its address. */
type Argument = number | string | NodeJS.TypedArray;

/** Keeps the buffers of the call in progress from being collected. */
let pinned: (number | NodeJS.TypedArray)[] = [];

/** `syscall` for where convenience matters more than speed. */
export function attempt(name: SyscallName, ...args: Argument[]): number {
  pinned = args.map((arg) => (typeof arg === "string" ? Buffer.from(`${arg}\0`) : arg));
  return syscall(NR[name], ...pinned.map((arg) => (typeof arg === "number" ? arg : arg.byteLength && ptr(arg))));
}

/** As `attempt`, but a failure throws a `SystemError`. */
export function call(name: SyscallName, ...args: Argument[]): number {
  return check(attempt(name, ...args), name);
}

export function check(result: number, what: string): number {
  if (result < 0) throw new SystemError(-result, what);
  return result;
}

export function close(fd: number): void {
  syscall(NR.close, fd);
}

/** Memory that stays at one address for as long as the object is reachable, for structs that are used often. */
export class Memory {
  readonly bytes: Buffer;
  readonly i32: Int32Array;
  readonly u32: Uint32Array;
  readonly address: number;

  constructor(readonly size: number) {
    const buffer = new ArrayBuffer((size + 7) & ~7);
    this.bytes = Buffer.from(buffer);
    this.i32 = new Int32Array(buffer);
    this.u32 = new Uint32Array(buffer);
    this.address = ptr(this.bytes);
  }

  /** The 64-bit field at a byte offset. Exact up to 2^53, which covers every address and size. */
  get64(offset: number): number {
    return (this.u32[offset >> 2] as number) + (this.i32[(offset >> 2) + 1] as number) * 2 ** 32;
  }

  set64(offset: number, value: number): void {
    this.u32[offset >> 2] = value;
    this.i32[(offset >> 2) + 1] = Math.floor(value / 2 ** 32);
  }

  /** Stores one byte per character and a NUL, and returns the address. */
  setString(bytes: string): number {
    if (bytes.length >= this.size) throw new SystemError(ERRNO.ENAMETOOLONG, "path");
    this.bytes[this.bytes.write(bytes, "latin1")] = 0;
    return this.address;
  }
}
