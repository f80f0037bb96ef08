import { ptr } from "bun:ffi";
import { AT, KCMP_FILE, O } from "./constants.ts";
import { close, ERRNO, Memory, syscall } from "./libc.ts";
import { openAt, readBuffer } from "./open.ts";
import { NR } from "./syscalls.ts";

// Looking into another process, which takes the right to trace it. A failure is a negative errno.

const KCMP_VM = 1;
const AUXV = { random: 25, filename: 31, entryBytes: 16 } as const;

/** Two `struct iovec`s: ours, then theirs. */
const vectors = new Memory(32);
/** The kernel keeps an auxiliary vector of under 512 bytes, and gives all of it in one read. */
const auxv = new Memory(1024);

function transfer(number: number, tid: number, theirs: number, ours: number, length: number): number {
  vectors.set64(0, ours);
  vectors.set64(8, length);
  vectors.set64(16, theirs);
  vectors.set64(24, length);
  return syscall(number, tid, vectors.address, 1, vectors.address + 16, 1, 0);
}

/** Copies from an address of the thread's to one of this process's, and returns how many bytes. */
export const copyFromThread = (tid: number, theirs: number, ours: number, length: number): number =>
  transfer(NR.process_vm_readv, tid, theirs, ours, length);

export const copyToThread = (tid: number, theirs: number, bytes: NodeJS.TypedArray): number =>
  transfer(NR.process_vm_writev, tid, theirs, ptr(bytes), bytes.byteLength);

/** Where the kernel put things when it loaded a program. Only another exec changes that. */
export interface AuxiliaryVector {
  /** All of it, one character for each byte. */
  bytes: string;
  /** The addresses of the 16 random bytes that the kernel left, and of the name by which it knew the file. */
  random: number;
  filename: number;
}

export function readAuxiliaryVector(tid: number): AuxiliaryVector | undefined {
  const fd = openAt(AT.FDCWD, `/proc/${tid}/auxv`, O.RDONLY | O.CLOEXEC);
  if (fd < 0) return undefined;
  const length = readBuffer(fd, auxv);
  close(fd);
  if (length <= 0) return undefined;
  const vector = { bytes: auxv.bytes.toString("latin1", 0, length), random: 0, filename: 0 };
  for (let at = 0; at < length; at += AUXV.entryBytes) {
    const type = auxv.u32[at >> 2];
    if (type === AUXV.random) vector.random = auxv.get64(at + 8);
    else if (type === AUXV.filename) vector.filename = auxv.get64(at + 8);
  }
  return vector;
}

/** True unless the kernel says that the two have separate memory, or that one is gone. */
export function mayShareMemory(pid: number, other: number): boolean {
  const order = syscall(NR.kcmp, pid, other, KCMP_VM);
  return order <= 0 && order !== -ERRNO.ESRCH;
}

/** False also where the kernel will not say. */
export const isDescriptorFree = (tid: number, fd: number): boolean =>
  syscall(NR.kcmp, tid, tid, KCMP_FILE, fd, fd) === -ERRNO.EBADF;

export const signalThread = (pid: number, tid: number, signal: number): number => syscall(NR.tgkill, pid, tid, signal);

export const isThreadOf = (pid: number, tid: number): boolean => signalThread(pid, tid, 0) === 0;
