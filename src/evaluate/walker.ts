import { AUTOMATON, EMIT_STEP, HEADER, NODE, STATE, TEST, TRIGGER, VIEW_FACTS } from "../compile/layout.ts";
import type { Bytes } from "./operation.ts";

/** Answers the tests of a condition that are about state rather than about the operation. */
export interface StateReader {
  read(test: number, index: number): number;
}

/** What a machine makes of the start of a text: the states of its automata, and what they emitted on the way. */
interface PrefixWalk {
  machine: number;
  states: number[];
  emitted: number[];
}

const PREFIXES_REMEMBERED = 1024;

/** Walks one layer's automata and conditions. It knows the tables' layout and nothing of their meaning. */
export class Walker {
  readonly facts: Uint32Array;
  /** The facts as they were before the current argument. */
  private readonly before: Uint32Array;
  private changed = false;
  /** The step that the last walks chose, or 0. */
  private step = 0;
  /** By the prefix. A walk depends only on those bytes, so an entry is still right after a rename. */
  private readonly prefixWalks = new Map<Bytes, PrefixWalk>();

  constructor(readonly words: Uint32Array) {
    this.facts = new Uint32Array(this.at(HEADER.factWords));
    this.before = new Uint32Array(this.facts.length);
  }

  at(offset: number): number {
    return this.words[offset] as number;
  }

  list(offset: number): Uint32Array {
    return this.words.subarray(offset + 1, offset + 1 + (offset && this.at(offset)));
  }

  get builtIn(): number {
    return this.facts[0] as number;
  }

  begin(builtIn: number): void {
    if (this.changed) this.facts.fill(0);
    this.changed = false;
    this.facts[0] = builtIn;
  }

  beginView(builtIn: number): void {
    this.facts.fill(0, this.at(HEADER.viewWord));
    this.facts[0] = (this.builtIn & ~VIEW_FACTS) | builtIn;
  }

  beginArgument(): void {
    this.before.set(this.facts);
  }

  /** The offset of the step that was chosen since the last call, or 0. */
  takeStep(): number {
    const step = this.step;
    this.step = 0;
    return step && this.at(HEADER.size + step);
  }

  emit(list: number): void {
    if (!list) return;
    const { words, facts } = this;
    this.changed = true;
    for (let at = list + this.at(list); at > list; at--) {
      const fact = (words[at] as number) & 0xffff;
      const needs = (words[at] as number) >>> 16;
      if (needs === EMIT_STEP) this.step = Math.max(this.step, fact);
      else if (!needs || (this.before[needs >> 5] as number) & (1 << needs)) (facts[fact >> 5] as number) |= 1 << fact;
    }
  }

  /** Feeds `text` and then the byte `last` to one automaton, and returns its state. */
  walk(automaton: number, text: Bytes, last: number, emitted?: number[]): number {
    return this.resume(automaton, this.at(automaton + AUTOMATON.start), text, 0, last, emitted);
  }

  /** With `emitted`, the emit lists are collected there and not applied. */
  private resume(
    automaton: number,
    from: number,
    text: Bytes,
    first: number,
    last: number,
    emitted?: number[],
  ): number {
    const { words } = this;
    const columns = automaton + AUTOMATON.columns;
    let state = from;
    for (let at = first; state && at <= text.length; at++) {
      const byte = at < text.length ? text.charCodeAt(at) : last;
      state = words[state + (words[columns + byte] as number)] as number;
      const emits = state && (words[state + STATE.emits] as number);
      if (emits && emitted) emitted.push(emits);
      else if (emits) this.emit(emits);
    }
    return state;
  }

  /** As `run`, for a text whose first `split` bytes are often seen again: a folder, or an address. */
  runAfter(machine: number, text: Bytes, split: number): void {
    if (!machine || !split) {
      this.run(machine, text);
      return;
    }
    const start = text.slice(0, split);
    const known = this.prefixWalks.get(start);
    const { states, emitted } = known?.machine === machine ? known : this.walkPrefix(machine, start);
    for (let at = 0; at < emitted.length; at++) this.emit(emitted[at] as number);
    for (let at = 0; at < states.length; at++)
      this.resume(this.at(machine + 1 + at), states[at] as number, text, split, 0);
  }

  private walkPrefix(machine: number, start: Bytes): PrefixWalk {
    const emitted: number[] = [];
    const [head, last] = [start.slice(0, -1), start.charCodeAt(start.length - 1)];
    const states = Array.from(this.list(machine), (automaton) => this.walk(automaton, head, last, emitted));
    if (this.prefixWalks.size >= PREFIXES_REMEMBERED) this.prefixWalks.clear();
    const walked = { machine, states, emitted };
    this.prefixWalks.set(start, walked);
    return walked;
  }

  /** Runs every automaton of a machine over the whole of `text`. */
  run(machine: number, text: Bytes): void {
    if (!machine) return;
    for (let at = machine + this.at(machine); at > machine; at--) this.walk(this.at(at), text, 0);
  }

  holds(condition: number, state: StateReader): boolean {
    let node = condition;
    while (node > 1) {
      const test = this.at(node + NODE.test);
      const index = this.at(node + NODE.index);
      const word = test === TEST.facts ? (this.facts[index] as number) : state.read(test, index);
      const matches = (word & this.at(node + NODE.mask)) >>> 0 === this.at(node + NODE.want);
      node = this.at(node + (matches ? NODE.yes : NODE.no));
    }
    return node === 1;
  }

  /** The offsets of the triggers whose facts are set in the given words, in order. */
  triggers(fromWord: number, toWord: number): number[] {
    const found: number[] = [];
    for (let word = fromWord; this.changed && word < toWord; word++) {
      for (let bits = this.facts[word] as number; bits; bits &= bits - 1) {
        const index = (word - 1) * 32 + 31 - Math.clz32(bits & -bits);
        found.push(this.at(HEADER.triggers) + index * TRIGGER.size);
      }
    }
    return found;
  }
}
