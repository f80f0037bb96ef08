import type { Span } from "../policy/policy.ts";
import { Alphabet } from "./alphabet.ts";
import { AUTOMATON, EMIT_STEP, STATE } from "./layout.ts";
import { SLASH } from "./pieces.ts";
import { type Emit, emitsBeyond, type Node, type Trie } from "./trie.ts";
import type { Writer } from "./writer.ts";

/** Counts the work of a whole compilation, so that a hopeless policy is refused quickly. */
export interface Effort {
  spent: number;
}

/** What a new state adds to the effort, whose unit is about one step from a node to the next. */
const STATE_EFFORT = 4;

function itemsOf(emits: Emit[]): number[] {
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
  return [...items];
}

export function writeEmits(writer: Writer, emits: Emit[]): number {
  return writer.list(itemsOf(emits));
}

/** A set of live nodes, as its last node and the state of the others. Equal sets are one state. */
class State {
  /** Where its row is, once it has one. */
  row = 0;
  /** Its place in the table, from 1, once input is known to reach it. */
  number = 0;
  /** Its emit list, once that is written. */
  emits = -1;

  constructor(
    readonly id: number,
    readonly last: Node,
    readonly others: State | undefined,
    /** The states that add one node to this one. The first is kept apart, since most have no more. */
    public first: State | undefined = undefined,
    public more: Map<Node, State> | undefined = undefined,
  ) {}
}

/**
 * The deterministic form of a trie. As in Aho-Corasick, a state's row is a copy of the row of its other
 * nodes, changed only where its last node has an edge. This runs once, before the JIT has warmed up, so
 * what counts is how few steps a state takes.
 */
export class Automaton {
  private readonly alphabet: Alphabet;
  /** By id. State 0 is the empty set, and row 0 is its row. */
  private readonly states: State[];
  private readonly reached: State[] = [];
  private rows: Uint32Array<ArrayBuffer>;
  private rowsEnd: number;

  constructor(
    private readonly trie: Trie,
    private readonly effort: Effort,
  ) {
    this.alphabet = new Alphabet(trie);
    this.states = [new State(0, trie.root, undefined)];
    this.rowsEnd = this.alphabet.width;
    this.rows = new Uint32Array(this.rowsEnd * Math.min(trie.size + 8, 1 << 14));
  }

  /** Returns false if it would take more than `mostStates`, or take the effort past `mostEffort`. */
  build(mostStates: number, mostEffort: number): boolean {
    const { reached, effort } = this;
    const start = this.enter(this.trie.root, this.states[0] as State);
    start.number = reached.push(start);
    for (let at = 0; at < reached.length; at++) {
      if (reached.length > mostStates || effort.spent > mostEffort) return false;
      this.reachFrom(this.rowOf(reached[at] as State));
    }
    return true;
  }

  private reachFrom(row: number): void {
    const { rows, states, reached } = this;
    for (let at = row + STATE.size, end = row + this.alphabet.width, previous = 0; at < end; at++) {
      const id = rows[at] as number;
      if (id === previous || id === 0) continue;
      previous = id;
      const state = states[id] as State;
      if (state.number === 0) state.number = reached.push(state);
    }
  }

  /** The state with the node, and all that is alive along with it, added. */
  private enter(node: Node, state: State): State {
    let entered = this.insert(node, state);
    if (node.free) for (const next of node.free) entered = this.enter(next, entered);
    return entered;
  }

  private insert(node: Node, state: State): State {
    if (!state.others || state.last.order < node.order) return this.extend(state, node);
    const later: Node[] = [];
    let others = state;
    for (; others.others && others.last.order >= node.order; others = others.others) later.push(others.last);
    this.effort.spent += later.length;
    if (later.at(-1) === node) return state;
    return later.reduceRight((each, next) => this.extend(each, next), this.extend(others, node));
  }

  private extend(state: State, last: Node): State {
    const known = state.first?.last === last ? state.first : state.more?.get(last);
    if (known) return known;
    const extended = new State(this.states.length, last, state);
    this.states.push(extended);
    this.effort.spent += STATE_EFFORT;
    if (state.first) {
      state.more ??= new Map();
      state.more.set(last, extended);
    } else state.first = extended;
    return extended;
  }

  private rowOf(state: State): number {
    if (state.others?.others && !state.others.row) {
      const missing: State[] = [];
      for (let each = state.others; each.others && !each.row; each = each.others) missing.push(each);
      for (const each of missing.reverse()) this.addRow(each);
    }
    return state.row || this.addRow(state);
  }

  private addRow(state: State): number {
    const { width, columnOf, columnsIn } = this.alphabet;
    const { states, rowsEnd: row } = this;
    if (row + width > this.rows.length) this.rows = new Uint32Array(this.rows.buffer.transfer(row * 8));
    const { rows } = this;
    const model = state.others?.row;
    if (model) rows.copyWithin(row, model, model + width);
    for (let next = state.last.child; next; next = next.sibling) {
      const at = row + (columnOf[next.byte] as number);
      rows[at] = this.enter(next, states[rows[at] as number] as State).id;
    }
    if (state.last.sets) for (const { set, to } of state.last.sets) this.addEdges(row, columnsIn.get(set) ?? [], to);
    this.effort.spent += width >> 3;
    this.rowsEnd += width;
    state.row = row;
    return row;
  }

  private addEdges(row: number, columns: number[], to: Node): void {
    const { rows, states } = this;
    for (let at = 0, before = -1, after = 0; at < columns.length; at++) {
      const cell = row + (columns[at] as number);
      if (rows[cell] !== before) {
        before = rows[cell] as number;
        after = this.enter(to, states[before] as State).id;
      }
      rows[cell] = after;
    }
    this.effort.spent += columns.length >> 1;
  }

  /** With `beneath`, the states after a `/` say which patterns can still match. */
  write(writer: Writer, beneath: boolean, blame: Span | undefined): number {
    const { reached, states, rows } = this;
    const { columnOf, width } = this.alphabet;
    const offset = writer.reserve(AUTOMATON.columns + 256 + width * reached.length, blame);
    const zero = offset + AUTOMATON.columns + 256 - width;
    writer.words[offset + AUTOMATON.start] = zero + width;
    writer.words.set(columnOf, offset + AUTOMATON.columns);
    const offsets = new Uint32Array(states.length);
    for (let at = 0; at < reached.length; at++) offsets[(reached[at] as State).id] = zero + (at + 1) * width;

    const groups = new Map<Node, number>();
    const inFolder = new Set<number>();
    for (let at = 0; at < reached.length; at++) {
      const state = reached[at] as State;
      const emits = emitsOf(writer, state);
      const place = zero + (at + 1) * width;
      translate(rows, state.row, writer.words, place, width, offsets);
      writer.words[place + STATE.emits] = emits;
      if (beneath) inFolder.add(rows[state.row + (columnOf[SLASH] as number)] as number);
    }
    inFolder.delete(0);
    for (const id of inFolder) {
      const below = writer.list(groupsOf(writer, states[id] as State, groups));
      writer.words[(offsets[id] as number) + STATE.beneath] = below;
    }
    return offset;
  }
}

function translate(
  rows: Uint32Array,
  row: number,
  words: Uint32Array,
  at: number,
  width: number,
  offsets: Uint32Array,
): void {
  for (let column = STATE.size; column < width; column++)
    words[at + column] = offsets[rows[row + column] as number] as number;
}

function emitsOf(writer: Writer, state: State): number {
  let first = state;
  while (first.others && !first.last.emits) first = first.others;
  if (!first.others) return 0;
  if (first.emits < 0) {
    let emits: Emit[] = [];
    for (let each = first; each.others; each = each.others) if (each.last.emits) emits = emits.concat(each.last.emits);
    first.emits = writeEmits(writer, emits);
  }
  return first.emits;
}

function groupsOf(writer: Writer, state: State, known: Map<Node, number>): number[] {
  const groups: number[] = [];
  for (let { last, others } = state; others; { last, others } = others) {
    let group = known.get(last);
    if (group === undefined) {
      const items = itemsOf(emitsBeyond(last).filter((emit) => "beneath" in emit && emit.beneath));
      // A group is known by its offset, so it is a list of its own even where another has the same emits.
      group = items.length && writer.append([items.length, ...items]);
      known.set(last, group);
    }
    if (group) groups.push(group);
  }
  return groups;
}
