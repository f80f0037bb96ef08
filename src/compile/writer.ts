import { PolicyError } from "../policy/error.ts";
import { LIMITS } from "../policy/limits.ts";
import type { Span } from "../policy/policy.ts";

export function tooComplex(span: Span | undefined): PolicyError {
  const fix = "use fewer wildcards in the middle of a pattern, or split the policy into layers";
  return new PolicyError("this pattern makes the policy's tables too large", span, fix);
}

/** Appends records to a layer's words. */
export class Writer {
  words = new Uint32Array(1 << 17);
  length = 0;
  private readonly known = new Map<string, number>();

  /** Makes room for zeroed words. `blame` is the pattern that needs them. */
  reserve(count: number, blame?: Span): number {
    const offset = this.length;
    this.length += count;
    if (this.length * 4 > LIMITS.tableBytes) throw tooComplex(blame);
    if (this.length > this.words.length) {
      const grown = new Uint32Array(Math.max(this.length, this.words.length * 2));
      grown.set(this.words);
      this.words = grown;
    }
    return offset;
  }

  append(words: number[]): number {
    const offset = this.reserve(words.length);
    this.words.set(words, offset);
    return offset;
  }

  /** Equal records are written once. */
  record(words: number[]): number {
    const key = words.join();
    let offset = this.known.get(key);
    if (offset === undefined) {
      offset = this.append(words);
      this.known.set(key, offset);
    }
    return offset;
  }

  list(items: number[]): number {
    return items.length && this.record([items.length, ...items]);
  }
}
