import type { Stat } from "../system/stat.ts";

/** File times move in ticks of the kernel's clock, or on some file systems in steps of two seconds. */
const TICK_MS = 12;
const COARSE_TICK_MS = 2000;

/** Whether any change after `nowMs` is sure to give the file another change time. */
export const isSettled = ({ changedMs }: Stat, nowMs: number): boolean =>
  changedMs + (changedMs % 1000 === 0 ? COARSE_TICK_MS : TICK_MS) < nowMs;

/** For each entry of a folder: its inode number, size and change time. While those stay, so does its content. */
export class Stamps {
  private static readonly WIDTH = 3;
  static readonly BYTES_EACH = Stamps.WIDTH * Float64Array.BYTES_PER_ELEMENT;
  readonly numbers: Float64Array;

  private constructor(readonly bytes: Uint8Array) {
    this.numbers = new Float64Array(bytes.buffer, bytes.byteOffset, bytes.length / Float64Array.BYTES_PER_ELEMENT);
  }

  /** What changed just before `nowMs` gets a stamp that equals no other. */
  static of(stats: Stat[], nowMs: number): Stamps {
    const stamps = new Stamps(new Uint8Array(stats.length * Stamps.BYTES_EACH));
    let at = 0;
    for (const stat of stats) {
      stamps.numbers[at++] = stat.inode;
      stamps.numbers[at++] = stat.size;
      stamps.numbers[at++] = isSettled(stat, nowMs) ? stat.changedMs : Number.NaN;
    }
    return stamps;
  }

  static from(bytes: Uint8Array): Stamps {
    return new Stamps(bytes.byteOffset % Float64Array.BYTES_PER_ELEMENT ? bytes.slice() : bytes);
  }

  get count(): number {
    return this.numbers.length / Stamps.WIDTH;
  }

  matches(index: number, { inode, size, changedMs }: Stat): boolean {
    const [{ numbers }, at] = [this, index * Stamps.WIDTH];
    return numbers[at] === inode && numbers[at + 1] === size && numbers[at + 2] === changedMs;
  }
}
