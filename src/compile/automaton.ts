import type { Span } from "../policy/policy.ts";
import { AUTOMATON, EMIT_STEP, STATE } from "./layout.ts";
import type { ByteSet } from "./pieces.ts";
import { type Emit, emitsBeyond, type Node, type Trie } from "./trie.ts";
import type { Writer } from "./writer.ts";

const SLASH = 0x2f;

/** Counts the work of a whole compilation, so that a hopeless policy is refused quickly. */
export interface Effort {
  spent: number;
}

export function writeEmits(writer: Writer, emits: Emit[]): number {
  const items = new Set<number>();
  let best: Extract<Emit, { step: number }> | undefined;
  for (const emit of emits) {
    if ("step" in emit) {
      if (!best || emit.rank > best.rank) best = emit;
      continue;
    }
    const needs = (emit.needs?.number ?? 0) * 0x10000;
    items.add(needs + emit.fact.number);
    for (const fact of emit.fact.also) items.add(needs + fact.number);
  }
  if (best) items.add(EMIT_STEP * 0x10000 + best.step);
  return writer.list([...items]);
}

/** Bytes that no pattern tells apart share a column. Bytes that no *set* tells apart share a family. */
class Alphabet {
  readonly columnOf = new Uint32Array(256);
  readonly familyOf = new Uint32Array(256);
  readonly families: number[][] = [];
  readonly familiesIn = new Map<ByteSet, number[]>();
  columns = 0;

  constructor({ sets, literals }: Trie) {
    const { familyOf } = this;
    let count = 1;
    for (const set of sets) {
      const [first, split] = [count, new Map<number, number>()];
      eachByte(set, (byte) => {
        const family = familyOf[byte] as number;
        if (family >= first) return;
        if (!split.has(family)) split.set(family, count++);
        familyOf[byte] = split.get(family) as number;
      });
    }
    const [dense, shared] = [[] as number[], [] as number[]];
    for (let byte = 0; byte < 256; byte++) {
      dense[familyOf[byte] as number] ??= this.families.push([]) - 1;
      const family = dense[familyOf[byte] as number] as number;
      const own = literals.has(byte) || byte === SLASH;
      familyOf[byte] = family;
      if (own || shared[family] === undefined) this.families[family]?.push(this.columns++);
      if (!own) shared[family] ??= this.columns - 1;
      this.columnOf[byte] = own ? this.columns - 1 : (shared[family] as number);
    }
    for (const set of sets) {
      const families = new Set<number>();
      eachByte(set, (byte) => families.add(familyOf[byte] as number));
      this.familiesIn.set(set, [...families]);
    }
  }
}

function eachByte(set: ByteSet, visit: (byte: number) => void): void {
  for (let at = 0; at < set.length; at += 2) {
    for (let byte = set.charCodeAt(at); byte <= set.charCodeAt(at + 1); byte++) visit(byte);
  }
}

/** The deterministic form of a trie: each state is a set of its nodes. State 0 is the empty set. */
export class Automaton {
  private readonly alphabet: Alphabet;
  private readonly states: Node[][] = [[]];
  private readonly rows: Uint32Array[] = [];
  private readonly single: number[] = [];
  /** States by the hash of their nodes; on a collision, by the next free number. */
  private readonly numbers = new Map<number, number>();
  /** For each node, the latest visit that reached it. */
  private readonly seen: Uint32Array;
  private visits = 0;

  constructor(
    private readonly trie: Trie,
    private readonly effort: Effort,
  ) {
    this.alphabet = new Alphabet(trie);
    this.seen = new Uint32Array(trie.nodes.length);
  }

  /** Returns false if it would take more than `mostStates`, or take the effort past `mostEffort`. */
  build(mostStates: number, mostEffort: number): boolean {
    this.stateOf([this.trie.root]);
    for (let state = 1; state < this.states.length; state++) {
      if (this.states.length > mostStates || this.effort.spent > mostEffort) return false;
      this.rows[state] = this.rowOf(this.states[state] as Node[]);
    }
    return true;
  }

  private stateOf(targets: Node[]): number {
    const [first] = targets;
    if (!first) return 0;
    this.effort.spent += targets.length + 1;
    if (targets.length === 1 && this.single[first.id]) return this.single[first.id] as number;
    const { seen, states } = this;
    const visit = ++this.visits;
    const live: Node[] = [];
    // A sum does not depend on order, so only a new state has to be sorted.
    let hash = 0;
    const add = (node: Node): void => {
      if (seen[node.id] === visit) return;
      seen[node.id] = visit;
      live.push(node);
      const mixed = Math.imul(node.id + 1, 0x9e3779b1);
      hash = (hash + Math.imul(mixed ^ (mixed >>> 15), 0x85ebca6b)) | 0;
      node.free?.forEach(add);
    };
    targets.forEach(add);
    const same = (nodes: Node[]): boolean =>
      nodes.length === live.length && nodes.every(({ id }) => seen[id] === visit);
    let state = this.numbers.get(hash);
    while (state && !same(states[state] as Node[])) state = this.numbers.get(++hash);
    if (!state) {
      state = states.push(live.sort((a, b) => a.id - b.id)) - 1;
      this.numbers.set(hash, state);
    }
    if (targets.length === 1) this.single[first.id] = state;
    return state;
  }

  private rowOf(nodes: Node[]): Uint32Array {
    const { columnOf, familyOf, families, familiesIn, columns } = this.alphabet;
    const byFamily: Node[][] = [];
    const byByte = new Map<number, Node[]>();
    for (const node of nodes) {
      for (const [set, next] of node.sets ?? []) {
        for (const family of familiesIn.get(set) as number[]) {
          byFamily[family] ??= [];
          byFamily[family].push(next);
        }
      }
    }
    for (const { bytes } of nodes) {
      for (const [byte, next] of bytes ?? []) {
        if (!byByte.has(byte)) byByte.set(byte, [...(byFamily[familyOf[byte] as number] ?? [])]);
        byByte.get(byte)?.push(next);
      }
    }
    const row = new Uint32Array(columns);
    byFamily.forEach((targets, family) => {
      const state = this.stateOf(targets);
      for (const column of families[family] as number[]) row[column] = state;
    });
    for (const [byte, targets] of byByte) row[columnOf[byte] as number] = this.stateOf(targets);
    return row;
  }

  /** With `beneath`, the states after a `/` say which patterns can still match. */
  write(writer: Writer, beneath: boolean, blame: Span | undefined): number {
    const { columnOf, columns } = this.alphabet;
    const width = STATE.size + columns;
    const offset = writer.reserve(AUTOMATON.columns + 256 + width * (this.states.length - 1), blame);
    const zero = offset + AUTOMATON.columns + 256 - width;
    const { words } = writer;
    words[offset + AUTOMATON.start] = zero + width;
    for (let byte = 0; byte < 256; byte++)
      words[offset + AUTOMATON.columns + byte] = STATE.size + (columnOf[byte] as number);
    const inFolder = new Set<number>();
    this.rows.forEach((row, state) => {
      const at = zero + state * width + STATE.size;
      for (let column = 0; column < columns; column++)
        if (row[column]) words[at + column] = zero + (row[column] as number) * width;
      if (beneath) inFolder.add(row[columnOf[SLASH] as number] as number);
    });

    const groups = new Map<Node, number>();
    const groupOf = (node: Node): number => {
      if (!groups.has(node)) groups.set(node, writeGroup(writer, node));
      return groups.get(node) as number;
    };
    this.states.forEach((nodes, state) => {
      if (!state) return;
      const emits = nodes.some((node) => node.emits)
        ? writeEmits(
            writer,
            nodes.flatMap((node) => node.emits ?? []),
          )
        : 0;
      const below = inFolder.has(state) ? writer.list(nodes.map(groupOf).filter(Boolean)) : 0;
      writer.words[zero + state * width + STATE.emits] = emits;
      writer.words[zero + state * width + STATE.beneath] = below;
    });
    return offset;
  }
}

/** A group is known by its offset, so it is a copy of its own even where another has the same emits. */
function writeGroup(writer: Writer, node: Node): number {
  const emits = emitsBeyond(node).filter((emit) => "beneath" in emit && emit.beneath);
  const list = writeEmits(writer, emits);
  if (!list) return 0;
  const size = 1 + (writer.words[list] as number);
  const copy = writer.reserve(size);
  writer.words.copyWithin(copy, list, list + size);
  return copy;
}
