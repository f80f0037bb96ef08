import { AT, F, O, OPEN_HOW_BYTES, PATH_MAX } from "./constants.ts";
import { ERRNO, Memory, syscall } from "./libc.ts";
import { NR } from "./syscalls.ts";

// Opening files, without allocating. Paths are bytes, one per character, and a failure is a negative errno.

const text = new Memory(PATH_MAX);
const how = new Memory(OPEN_HOW_BYTES);

export function openAt(folder: number, path: string, flags: number): number {
  return path.length < PATH_MAX ? syscall(NR.openat, folder, text.setString(path), flags) : -ERRNO.ENAMETOOLONG;
}

/** A descriptor that holds on to the file at a path without opening it. */
export const pinFile = (path: string): number => openAt(AT.FDCWD, path, O.PATH | O.CLOEXEC);

export const setOpenFlags = (fd: number, flags: number): void => void syscall(NR.fcntl, fd, F.SETFL, flags);

/** One `read`, from the start of the buffer. */
export const readBuffer = (fd: number, buffer: Memory, length = buffer.size): number =>
  syscall(NR.read, fd, buffer.address, length);

/** The address of a `struct open_how`, which is valid until the next call. */
export function encodeOpenHow(flags: number, resolve: number): number {
  how.u32[0] = flags;
  how.u32[4] = resolve;
  return how.address;
}

export function decodeOpenHow({ bytes }: Memory): Record<"flags" | "mode" | "resolve", bigint> {
  return { flags: bytes.readBigUInt64LE(0), mode: bytes.readBigUInt64LE(8), resolve: bytes.readBigUInt64LE(16) };
}

/** 0 if this kernel takes the `struct open_how`, and otherwise what `openat2` would fail with. */
export function checkOpenHow(given: Memory): number {
  // The kernel checks the struct before the path, so an empty path fails in another way only if the struct is good.
  const result = syscall(NR.openat2, -1, text.setString(""), given.address, given.size);
  return result === -ERRNO.ENOENT || result === -ERRNO.EBADF ? 0 : result;
}
