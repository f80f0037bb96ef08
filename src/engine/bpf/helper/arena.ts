import { uptime } from "node:os";
import { LIMITS } from "../../../policy/limits.ts";
import { PAGE_WORDS } from "../authority-abi.ts";
import type { Pins } from "./pins.ts";

export interface Range {
  /** The index of its first word in the arena. */
  base: number;
  words: number;
}

/** A hook that looked a layer up just before it was retired may still be walking its tables. */
const REST_SECONDS = 5;
/** One run gets room for the largest layer and some small ones, and so never the whole arena. */
const QUOTA_BYTES = LIMITS.tableBytes + (8 << 20);
const PAGE_BYTES = PAGE_WORDS * 4;

const pagesOf = ({ words }: Pick<Range, "words">): number => Math.ceil(words / PAGE_WORDS);

/**
 * One run's share of the array that holds all tables. The `pages` map has two words for each page: the
 * run that owns it (its slot plus one) and the uptime until which it rests. Every change needs the lock.
 */
export class Arena {
  readonly #words: Uint32Array;
  readonly #pages: Uint32Array;
  readonly #owner: number;
  #held = 0;
  #resting: { pages: number; until: number }[] = [];

  constructor(pins: Pins, slot: number) {
    this.#words = new Uint32Array(pins.map("arena").values);
    this.#pages = new Uint32Array(pins.map("pages").values);
    this.#owner = slot + 1;
  }

  store(words: Uint32Array): Range {
    const count = pagesOf({ words: words.length });
    const now = uptime();
    this.#resting = this.#resting.filter(({ until }) => until > now);
    const used = this.#resting.reduce((sum, { pages }) => sum + pages, this.#held);
    if ((used + count) * PAGE_BYTES > QUOTA_BYTES) {
      throw new Error(`a run's tables may take ${QUOTA_BYTES >> 20} MiB, counting those retired in the last seconds`);
    }
    const first = this.#findFree(count, now);
    for (let page = first; page < first + count; page++) this.#pages.set([this.#owner, 0], 2 * page);
    this.#held += count;
    this.#words.set(words, first * PAGE_WORDS);
    return { base: first * PAGE_WORDS, words: words.length };
  }

  /** `used`: a hook may have seen it. */
  release(range: Range, used = true): void {
    const [first, pages] = [range.base / PAGE_WORDS, pagesOf(range)];
    const until = used ? Math.ceil(uptime()) + REST_SECONDS : 0;
    for (let page = first; page < first + pages; page++) this.#pages.set([0, until], 2 * page);
    this.#held -= pages;
    if (used) this.#resting.push({ pages, until });
  }

  /** For a run that has no process left. */
  releaseAll(): void {
    for (let at = this.#pages.indexOf(this.#owner); at >= 0; at = this.#pages.indexOf(this.#owner, at + 1)) {
      if (at % 2 === 0) this.#pages[at] = 0;
    }
  }

  #findFree(count: number, now: number): number {
    const pages = this.#pages;
    for (let page = 0, free = 0; 2 * page < pages.length; page++) {
      free = pages[2 * page] === 0 && pages[2 * page + 1] <= now ? free + 1 : 0;
      if (free === count) return page + 1 - count;
    }
    throw new Error("the kernel engine has no room for more tables: end another run");
  }
}
