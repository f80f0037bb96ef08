import type { Bytes } from "../../../evaluate/operation.ts";
import { AT, O, PATH_MAX } from "../../../system/constants.ts";
import { close, Memory, syscall } from "../../../system/libc.ts";
import { NR } from "../../../system/syscalls.ts";
import { Fault } from "../failure.ts";
import { canRead, readString } from "./memory.ts";

/** Where the kernel put things when it loaded a program. Only another exec changes that. */
interface Layout {
  auxv: Bytes;
  /** The addresses of the random bytes that it left, and of the name by which it knew the file. */
  random: number;
  filename: number;
}

/**
 * Tells one loaded program from any other, even where addresses are not randomised: each exec leaves new random bytes.
 */
export interface ImageMark {
  layout: Layout;
  random: Bytes | undefined;
}

const AUXV = { random: 25, filename: 31, entryBytes: 16, randomBytes: 16 } as const;

/** The kernel keeps a vector of under 512 bytes, and gives all of it in one read. */
const auxv = new Memory(1024);
const random = new Memory(AUXV.randomBytes);

function readLayout(tid: number): Layout {
  const fd = syscall(NR.openat, AT.FDCWD, auxv.setString(`/proc/${tid}/auxv`), O.RDONLY | O.CLOEXEC);
  const length = fd < 0 ? fd : syscall(NR.read, fd, auxv.address, auxv.size);
  if (fd >= 0) close(fd);
  if (length <= 0) throw new Fault("the kernel does not let the supervisor read this process's memory");
  const layout = { auxv: auxv.bytes.toString("latin1", 0, length), random: 0, filename: 0 };
  for (let at = 0; at < length; at += AUXV.entryBytes) {
    const type = auxv.u32[at >> 2];
    if (type === AUXV.random) layout.random = auxv.get64(at + 8);
    else if (type === AUXV.filename) layout.filename = auxv.get64(at + 8);
  }
  return layout;
}

/** Undefined if nothing is mapped there. */
function readRandom(tid: number, address: number): Bytes | undefined {
  return canRead(tid, address, random.address, random.size) ? random.bytes.toString("latin1") : undefined;
}

/** A loaded program, which all the processes forked from it share. Its layout is read when the first of them execs. */
export class Image {
  private layout: Layout | undefined;

  mark(tid: number): ImageMark {
    this.layout ??= readLayout(tid);
    return { layout: this.layout, random: readRandom(tid, this.layout.random) };
  }
}

/** Whether the thread still runs the image that was marked. After an exec, the first test nearly always settles it. */
export function isMarked(tid: number, { layout, random }: ImageMark): boolean {
  return readRandom(tid, layout.random) === random && readLayout(tid).auxv === layout.auxv;
}

/** The name by which the kernel knew the file that the thread runs. */
export const readFilename = (tid: number): Bytes => readString(tid, readLayout(tid).filename, 2 * PATH_MAX);
