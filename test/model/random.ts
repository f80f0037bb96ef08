/** A seeded generator (mulberry32), so that a failure names a seed that repeats it. */
export class Random {
  constructor(private state: number) {}

  below(bound: number): number {
    this.state = (this.state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(this.state ^ (this.state >>> 15), 1 | this.state);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), 61 | mixed);
    return Math.floor((((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32) * bound);
  }

  chance(probability: number): boolean {
    return this.below(1e6) < probability * 1e6;
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[this.below(items.length)] as Item;
  }

  /** From `least` to `most` results of `make`. */
  some<Item>(least: number, most: number, make: (index: number) => Item): Item[] {
    return Array.from({ length: least + this.below(most - least + 1) }, (_, index) => make(index));
  }

  shuffled<Item>(items: readonly Item[]): Item[] {
    const keyed = items.map((item) => ({ item, key: this.below(1e9) }));
    return keyed.sort((a, b) => a.key - b.key).map(({ item }) => item);
  }
}

/** The seeds of a property. `SEEDS=20` tries twenty times as many, and `SEED=7` only that one. */
export function seeds(count: number): number[] {
  if (process.env.SEED) return [Number(process.env.SEED)];
  return Array.from({ length: Math.ceil(count * Number(process.env.SEEDS ?? 1)) }, (_, index) => index + 1);
}
