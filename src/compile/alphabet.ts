import { STATE } from "./layout.ts";
import { type ByteSet, SLASH } from "./pieces.ts";
import type { Trie } from "./trie.ts";

function has(set: ByteSet, byte: number): boolean {
  for (let at = 0; at < set.length; at += 2) {
    if (set.charCodeAt(at) <= byte && byte <= set.charCodeAt(at + 1)) return true;
  }
  return false;
}

/** The columns of an automaton's rows. Bytes that no pattern tells apart share one. */
export class Alphabet {
  readonly columnOf = new Uint32Array(256);
  /** The words in a row: its `STATE` fields, and then the columns. */
  width: number = STATE.size;
  readonly columnsIn = new Map<ByteSet, number[]>();

  constructor({ sets, literals }: Trie) {
    const cuts = new Uint8Array(257);
    cuts[256] = 1;
    literals[SLASH] = 1;
    for (const set of sets) {
      this.columnsIn.set(set, []);
      for (let at = 0; at < set.length; at++) cuts[set.charCodeAt(at) + (at & 1)] = 1;
    }
    const shared = new Map<string, number>();
    for (let from = 0, to = 0; from < 256; from = to) {
      to = cuts.indexOf(1, from + 1);
      const members: number[][] = [];
      let key = "";
      for (const [set, columns] of this.columnsIn) {
        const inside = has(set, from);
        if (inside) members.push(columns);
        key += inside ? "y" : "n";
      }
      const other = literals.indexOf(0, from);
      if (other >= 0 && other < to) {
        if (!shared.has(key)) shared.set(key, this.addColumn(members));
        this.columnOf.fill(shared.get(key) as number, from, to);
      }
      for (let byte = literals.indexOf(1, from); byte >= 0 && byte < to; byte = literals.indexOf(1, byte + 1)) {
        this.columnOf[byte] = this.addColumn(members);
      }
    }
  }

  private addColumn(members: number[][]): number {
    for (const columns of members) columns.push(this.width);
    return this.width++;
  }
}
