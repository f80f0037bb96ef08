import { dlopen } from "bun:ffi";
import type { BpfMap } from "./bpf.ts";
import { LIBC } from "./libc.ts";
import { IS_ARM64 } from "./syscalls.ts";

// A ring is a page with the consumer's position, a page with the producer's, and then the data,
// mapped twice over so that no record wraps. Each side may write only its own part.

const PAGE_BYTES = IS_ARM64 ? dlopen(LIBC, { getpagesize: { returns: "i32" } }).symbols.getpagesize() : 4096;
const HEADER_BYTES = 8;
const BUSY = 1 << 31;
const DISCARDED = 1 << 30;

const fence = new Int32Array(1);

/** Orders a read before what follows. Once compiled, `Atomics.load` writes, and so faults on the kernel's pages. */
function acquired<Value>(value: Value): Value {
  Atomics.store(fence, 0, 0);
  Atomics.load(fence, 0);
  return value;
}

class Ring {
  protected readonly consumer: BigUint64Array;
  protected readonly producer: BigUint64Array;
  protected readonly words: Int32Array;
  protected readonly bytes: Buffer;

  constructor(
    readonly map: BpfMap,
    side: "consumer" | "producer",
  ) {
    const rest = map.map(PAGE_BYTES + 2 * map.capacity, PAGE_BYTES, side === "producer");
    this.consumer = new BigUint64Array(map.map(PAGE_BYTES, 0, side === "consumer"), 0, 1);
    this.producer = new BigUint64Array(rest, 0, 1);
    this.words = new Int32Array(rest, PAGE_BYTES);
    this.bytes = Buffer.from(rest, PAGE_BYTES);
  }

  protected offsetOf(position: bigint): number {
    return Number(position) % this.map.capacity;
  }
}

const spaceFor = (bytes: number): bigint => BigInt((HEADER_BYTES + bytes + 7) & ~7);

/** Carries records from the kernel to us. Whoever sent one waits until it is released. */
export class RingReader extends Ring {
  #position: bigint;

  /** Skips what an earlier reader left. */
  constructor(map: BpfMap) {
    super(map, "consumer");
    this.#position = acquired(this.producer[0]);
    this.release();
  }

  /** The next finished record, which stays valid until `release`. */
  take(): Buffer | undefined {
    while (this.#position < acquired(this.producer[0])) {
      const at = this.offsetOf(this.#position);
      const header = acquired(this.words[at >> 2]);
      if (header & BUSY) return undefined;
      const length = header & ~DISCARDED;
      this.#position += spaceFor(length);
      if (!(header & DISCARDED)) return this.bytes.subarray(at + HEADER_BYTES, at + HEADER_BYTES + length);
    }
    return undefined;
  }

  release(): void {
    Atomics.store(this.consumer, 0, this.#position);
  }
}

/** Carries records from us to the kernel. There may be only one writer at a time. */
export class RingWriter extends Ring {
  constructor(map: BpfMap) {
    super(map, "producer");
  }

  put(record: Uint8Array): void {
    const position = acquired(this.producer[0]);
    const end = position + spaceFor(record.length);
    if (end - acquired(this.consumer[0]) > this.map.capacity) throw new Error("the submission ring is full");
    const at = this.offsetOf(position);
    this.words[at >> 2] = record.length;
    this.bytes.set(record, at + HEADER_BYTES);
    Atomics.store(this.producer, 0, end);
  }
}
