import { AT, F, KCMP_FILE, O } from "./constants.ts";
import { attempt, call, check, close, ERRNO, syscall } from "./libc.ts";
import { NR } from "./syscalls.ts";

const W_OK = 2;
const FD_CLOEXEC = 1;

/** The flags that the descriptor's file is open with, or a negative errno. */
export const openFlagsOf = (fd: number): number => syscall(NR.fcntl, fd, F.GETFL);

export const isOpenForWriting = (fd: number): boolean => (openFlagsOf(fd) & O.ACCMODE) !== O.RDONLY;

/** Whether one of the process's descriptors is a copy of the other. */
export const isSameOpenFile = (pid: number, a: number, b: number): boolean =>
  attempt("kcmp", pid, pid, KCMP_FILE, a, b) === 0;

/** Whether the descriptor outlasts an `execve`. Undefined if it is not open. */
export function isInheritable(fd: number): boolean | undefined {
  const flags = attempt("fcntl", fd, F.GETFD);
  return flags < 0 ? undefined : !(flags & FD_CLOEXEC);
}

export function setInheritable(descriptors: number[], inheritable: boolean): void {
  for (const fd of descriptors) attempt("fcntl", fd, F.SETFD, inheritable ? 0 : FD_CLOEXEC);
}

/** A copy whose number is none of the three standard ones. */
export const duplicate = (fd: number): number => call("fcntl", fd, F.DUPFD_CLOEXEC, 3);

/** Opens the descriptor's file anew, so that the flags of the result are shared with nobody. Negative on failure. */
export const reopen = (fd: number, flags: number): number => attempt("openat", AT.FDCWD, `/proc/self/fd/${fd}`, flags);

/** Closes what the descriptors refer to, and keeps their numbers from being used again. */
export function pointAtDevNull(descriptors: number[]): void {
  const nothing = attempt("openat", AT.FDCWD, "/dev/null", O.RDWR | O.CLOEXEC);
  for (const fd of descriptors) attempt("dup3", nothing, fd, O.CLOEXEC);
  close(nothing);
}

/** One `write`. Returns the bytes written, or a negative errno. */
export const writeSome = (fd: number, bytes: Uint8Array): number => attempt("write", fd, bytes, bytes.length);

export function writeAll(fd: number, bytes: Uint8Array): void {
  for (let offset = 0; offset < bytes.length; ) {
    const written = writeSome(fd, bytes.subarray(offset));
    if (written !== -ERRNO.EINTR) offset += check(written, "write");
  }
}

/** Waits for data. Returns the bytes read, 0 at the end, or a negative errno. */
export function readSome(fd: number, into: Uint8Array): number {
  for (;;) {
    const length = attempt("read", fd, into, into.length);
    if (length !== -ERRNO.EINTR) return length;
  }
}

export const mayWrite = (path: string): boolean => attempt("faccessat", AT.FDCWD, path, W_OK) === 0;

/** Gives a descriptor another number, in place of what had that number. It then outlasts an `execve`. */
export function moveDescriptor(fd: number, to: number): void {
  call("dup3", fd, to, 0);
  close(fd);
}
