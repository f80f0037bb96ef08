import type { Bytes } from "../../../evaluate/operation.ts";
import { PATH_MAX } from "../../../system/constants.ts";
import { Memory } from "../../../system/libc.ts";
import { type AuxiliaryVector, readAuxiliaryVector } from "../../../system/other-process.ts";
import { Fault } from "../failure.ts";
import { canRead, readString } from "./memory.ts";

/**
 * Tells one loaded program from any other, even where addresses are not randomised: each exec leaves new random bytes.
 */
export interface ImageMark {
  layout: AuxiliaryVector;
  random: Bytes | undefined;
}

const random = new Memory(16);

function readLayout(tid: number): AuxiliaryVector {
  const vector = readAuxiliaryVector(tid);
  if (!vector) throw new Fault("the kernel does not let the supervisor read this process's memory");
  return vector;
}

/** Undefined if nothing is mapped there. */
function readRandom(tid: number, address: number): Bytes | undefined {
  return canRead(tid, address, random.address, random.size) ? random.bytes.toString("latin1") : undefined;
}

/** A loaded program, which all the processes forked from it share. Its layout is read when the first of them execs. */
export class Image {
  private layout: AuxiliaryVector | undefined;

  mark(tid: number): ImageMark {
    this.layout ??= readLayout(tid);
    return { layout: this.layout, random: readRandom(tid, this.layout.random) };
  }
}

/** Whether the thread still runs the image that was marked. After an exec, the first test nearly always settles it. */
export function isMarked(tid: number, { layout, random }: ImageMark): boolean {
  return readRandom(tid, layout.random) === random && readLayout(tid).bytes === layout.bytes;
}

/** The name by which the kernel knew the file that the thread runs. */
export const readFilename = (tid: number): Bytes => readString(tid, readLayout(tid).filename, 2 * PATH_MAX);
