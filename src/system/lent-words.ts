/** Lets another thread of this process read an array where it lies. */
import { type Pointer, ptr, toArrayBuffer } from "bun:ffi";

export interface LentWords {
  address: number;
  count: number;
}

/** Nothing says when the other thread has finished with an array, so each is kept until the process ends. */
const lent: ArrayBufferLike[] = [];

/** The array must not be empty, and neither thread may change it. */
export function lendWords(words: Uint32Array): LentWords {
  // A small array gets its final address only when its buffer is asked for.
  lent.push(words.buffer);
  return { address: ptr(words), count: words.length };
}

export const borrowWords = ({ address, count }: LentWords): Uint32Array =>
  new Uint32Array(toArrayBuffer(address as Pointer, 0, count * Uint32Array.BYTES_PER_ELEMENT));
