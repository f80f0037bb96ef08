import type { Bytes } from "../../../evaluate/operation.ts";
import { PATH_MAX } from "../../../system/constants.ts";
import { ERRNO, Memory } from "../../../system/libc.ts";
import { copyFromThread, copyToThread } from "../../../system/other-process.ts";
import { Fault, fail } from "../failure.ts";

/** No machine has smaller pages, so a read that stays within one is all or nothing. */
const PAGE = 4096;
/** Enough for nearly every path. */
const FIRST_READ = 256;
/** The kernel's limits on one argument, and on all of them with the environment. */
const ARGUMENT_BYTES = 128 << 10;
const ALL_ARGUMENTS_BYTES = 6 << 20;

const chunk = new Memory(PAGE);

/** An address is a double, and `%` on one is a slow call into the C library. */
const offsetInPage = (address: number): number => address & (PAGE - 1);

function isComplete(result: number, length: number): boolean {
  if (result === -ERRNO.EPERM) throw new Fault("the kernel does not let the supervisor read this process's memory");
  return result === length;
}

/** As `readInto`, but returns false for a bad address. */
export function canRead(tid: number, address: number, local: number, length: number): boolean {
  return isComplete(copyFromThread(tid, address, local, length), length);
}

/** Fills `length` bytes at `local`, an address in this process. */
export function readInto(tid: number, address: number, local: number, length: number): void {
  if (!canRead(tid, address, local, length)) fail(ERRNO.EFAULT);
}

export function readMemory(tid: number, address: number, length: number): Memory {
  const memory = new Memory(length || 1);
  readInto(tid, address, memory.address, length);
  return memory;
}

export const readInt = (tid: number, address: number): number => readMemory(tid, address, 4).bytes.readInt32LE();

/** `length` is at most a page. */
function readBytes(tid: number, address: number, length: number): Bytes {
  readInto(tid, address, chunk.address, length);
  return chunk.bytes.toString("latin1", 0, length);
}

export function writeMemory(tid: number, address: number, bytes: NodeJS.TypedArray): void {
  if (bytes.byteLength && !isComplete(copyToThread(tid, address, bytes), bytes.byteLength)) fail(ERRNO.EFAULT);
}

/** A NUL-terminated string of fewer than `limit` bytes. */
export function readString(tid: number, address: number, limit = PATH_MAX, tooLong = ERRNO.ENAMETOOLONG): Bytes {
  for (let text = ""; text.length < limit; ) {
    const at = address + text.length;
    const length = Math.min(text ? PAGE : FIRST_READ, PAGE - offsetInPage(at), limit - text.length);
    readInto(tid, at, chunk.address, length);
    const { bytes } = chunk;
    let end = 0;
    while (end < length && bytes[end] !== 0) end++;
    text += bytes.toString("latin1", 0, end);
    if (end < length) return text;
  }
  return fail(tooLong);
}

/** An `argv` or `envp`. Its strings mostly share pages, so each page is read once. */
export function readStringArray(tid: number, address: number): Bytes[] {
  const pages = new Map<number, Bytes>();
  const stringAt = (start: number): Bytes => {
    for (let text = ""; text.length < ARGUMENT_BYTES; ) {
      const offset = offsetInPage(start + text.length);
      const base = start + text.length - offset;
      if (!pages.has(base)) pages.set(base, readBytes(tid, base, PAGE));
      const page = pages.get(base) as Bytes;
      const end = page.indexOf("\0", offset);
      if (end >= 0) return text + page.slice(offset, end);
      text += page.slice(offset);
    }
    return fail(ERRNO.E2BIG);
  };
  let total = 0;
  return readPointers(tid, address).map((pointer) => {
    const text = stringAt(pointer);
    total += text.length + 1;
    return total > ALL_ARGUMENTS_BYTES ? fail(ERRNO.E2BIG) : text;
  });
}

function readPointers(tid: number, address: number): number[] {
  const pointers: number[] = [];
  while (address !== 0) {
    if (pointers.length * 8 > ALL_ARGUMENTS_BYTES) fail(ERRNO.E2BIG);
    const at = address + pointers.length * 8;
    const count = Math.max(1, (PAGE - offsetInPage(at)) >> 3);
    readInto(tid, at, chunk.address, count * 8);
    for (let index = 0; index < count; index++) {
      const pointer = chunk.get64(index * 8);
      if (pointer === 0) return pointers;
      pointers.push(pointer);
    }
  }
  return pointers;
}
