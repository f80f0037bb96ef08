import {
  ACTION,
  AUTOMATON,
  EMIT_STEP,
  HEADER,
  MARK,
  NODE,
  RESERVED,
  STATE,
  STEP,
  TABLE_MAGIC,
  TEST,
  TRIGGER,
  VIEW,
} from "../../../compile/layout.ts";
import { LIMITS } from "../../../policy/limits.ts";

export class MalformedTables extends Error {
  constructor(part: string) {
    super(`malformed tables: ${part}`);
  }
}

const MACHINES = ["files", "programs", "folders", "environment", "addresses", "names", "sockets", "plainMode"] as const;

/** What the argument of each action, and the index of each test, must stay below. */
const ARGUMENT_LIMITS: Record<number, number> = {
  [ACTION.emit]: Number.POSITIVE_INFINITY,
  [ACTION.label]: LIMITS.labels,
  [ACTION.shield]: LIMITS.labels,
  [ACTION.clause]: 1 << 16,
  [ACTION.mark]: MARK.size * 32,
  [ACTION.flag]: 1 << 8,
  [ACTION.stale]: RESERVED.gateSlots,
  [ACTION.open]: RESERVED.gateSlots,
  [ACTION.refuse]: RESERVED.gateSlots,
  [ACTION.sync]: Number.POSITIVE_INFINITY,
  [ACTION.ask]: 1 << 16,
};
const INDEX_LIMITS: Record<number, number> = {
  [TEST.marks]: MARK.size,
  [TEST.inherited]: Number.POSITIVE_INFINITY,
  [TEST.gate]: RESERVED.gateSlots,
  [TEST.approved]: LIMITS.approvals,
};

/** The ways in which an offset can be read. Each is checked once. */
const SEEN = { machine: 1, automaton: 2, emits: 4, beneath: 8, step: 16, trigger: 32, node: 64 } as const;

class Validator {
  readonly gates = new Set<number>();
  readonly #seen: Uint8Array;
  /** For a state, the widest row that it was checked with. */
  readonly #widths: Uint16Array;
  readonly #machines: number[] = [];
  readonly #emitLists: number[] = [];
  /** Records that overlap could make the work quadratic. Honest tables read each word about once. */
  #budget: number;

  constructor(private readonly words: Uint32Array) {
    this.#seen = new Uint8Array(words.length);
    this.#widths = new Uint16Array(words.length);
    this.#budget = 4 * words.length + 4096;
  }

  run(): void {
    this.#header();
    this.#list(this.words[HEADER.imports], LIMITS.layers, "imports");
    this.#list(this.words[HEADER.ports], 1 << 16, "ports");
    this.#machines.push(...MACHINES.map((name) => this.words[HEADER[name]]));
    this.#emitLists.push(this.words[HEADER.finish]);
    while (this.#machines.length + this.#emitLists.length > 0) {
      this.#machine(this.#machines.pop() ?? 0);
      this.#emits(this.#emitLists.pop() ?? 0);
    }
  }

  #header(): void {
    const { words } = this;
    if (words.length < HEADER.size || words.byteLength > LIMITS.tableBytes) throw new MalformedTables("their size");
    if (words[HEADER.magic] !== TABLE_MAGIC || words[HEADER.words] !== words.length)
      throw new MalformedTables("the header");
    const ends = [1, ...words.subarray(HEADER.triggerEnd, HEADER.factWords + 1), LIMITS.facts / 32];
    if (ends.some((end, i) => end < (ends[i - 1] ?? 0))) throw new MalformedTables("the regions of facts");
  }

  #record(offset: number, size: number, part: string): void {
    if (offset < HEADER.size || offset + size > this.words.length) throw new MalformedTables(`${part} out of bounds`);
    this.#budget -= size;
    if (this.#budget < 0) throw new MalformedTables("records that overlap");
  }

  #list(offset: number, most: number, part: string): Uint32Array {
    const length = offset && (this.words[offset] ?? 0);
    if (offset) this.#record(offset, 1 + length, part);
    if (length > most) throw new MalformedTables(`too many ${part}`);
    return this.words.subarray(offset + 1, offset + 1 + length);
  }

  #isNew(offset: number, kind: number): boolean {
    if (offset === 0 || this.#seen[offset] & kind) return false;
    this.#seen[offset] |= kind;
    return true;
  }

  #machine(offset: number): void {
    if (!this.#isNew(offset, SEEN.machine)) return;
    for (const automaton of this.#list(offset, LIMITS.shards, "automata")) {
      if (automaton === 0) throw new MalformedTables("a missing automaton");
      if (this.#isNew(automaton, SEEN.automaton)) this.#automaton(automaton);
    }
  }

  #automaton(offset: number): void {
    const { words } = this;
    const widths = this.#widths;
    this.#record(offset, AUTOMATON.columns + 256, "an automaton");
    const columns = words.subarray(offset + AUTOMATON.columns, offset + AUTOMATON.columns + 256);
    const width = Math.max(...columns) + 1;
    if (Math.min(...columns) < STATE.size || width > STATE.size + 256) throw new MalformedTables("a column");
    const pending = [words[offset + AUTOMATON.start]];
    for (let state = pending.pop(); state !== undefined; state = pending.pop()) {
      if (state === 0 || widths[state] >= width) continue;
      this.#record(state, width, "a state");
      widths[state] = width;
      this.#emits(words[state + STATE.emits]);
      if (this.#isNew(words[state + STATE.beneath], SEEN.beneath)) {
        for (const list of this.#list(words[state + STATE.beneath], LIMITS.facts, "groups")) this.#emits(list);
      }
      for (let at = state + STATE.size, end = state + width; at < end; at++) {
        const next = words[at];
        if (next !== 0 && next !== words[at - 1] && !(widths[next] >= width)) pending.push(next);
      }
      pending.push(words[state + STATE.size]);
    }
  }

  #emits(offset: number): void {
    if (!this.#isNew(offset, SEEN.emits)) return;
    const { words } = this;
    for (const emit of this.#list(offset, 2 * LIMITS.facts, "emits")) {
      const [fact, needs] = [emit & 0xffff, emit >>> 16];
      if (needs === EMIT_STEP) {
        this.#step(fact);
        continue;
      }
      const word = fact >> 5;
      if (Math.max(word, needs >> 5) >= words[HEADER.factWords]) throw new MalformedTables("an unknown fact");
      const ofView = word >= words[HEADER.viewWord] && word < words[HEADER.viewTriggerEnd];
      if (ofView || (word > 0 && word < words[HEADER.triggerEnd])) this.#trigger(fact - 32);
    }
  }

  #step(number: number): void {
    const offset = number && this.words[HEADER.size + number];
    if (offset === undefined) throw new MalformedTables("an unknown step");
    if (!this.#isNew(offset, SEEN.step)) return;
    this.#record(offset, STEP.size, "a step");
    if (this.words[offset + STEP.view] > VIEW.attachedModule) throw new MalformedTables("an unknown view");
    this.#machines.push(this.words[offset + STEP.machine], this.words[offset + STEP.next]);
  }

  #trigger(index: number): void {
    const offset = this.words[HEADER.triggers] + index * TRIGGER.size;
    if (offset === 0) throw new MalformedTables("a trigger out of bounds");
    if (!this.#isNew(offset, SEEN.trigger)) return;
    this.#record(offset, TRIGGER.size, "a trigger");
    const [action, argument] = [this.words[offset + TRIGGER.action], this.words[offset + TRIGGER.argument]];
    if (!(argument < ARGUMENT_LIMITS[action])) throw new MalformedTables("an unknown action or slot");
    if (action === ACTION.emit) this.#emitLists.push(argument);
    if (action === ACTION.stale || action === ACTION.open || action === ACTION.refuse) this.gates.add(argument);
    this.#condition(this.words[offset + TRIGGER.condition]);
  }

  #condition(root: number): void {
    const { words } = this;
    const pending = [root];
    for (let node = pending.pop(); node !== undefined; node = pending.pop()) {
      if (node <= 1 || !this.#isNew(node, SEEN.node)) continue;
      this.#record(node, NODE.size, "a condition");
      const test = words[node + NODE.test];
      const limit = test === TEST.facts ? words[HEADER.factWords] : INDEX_LIMITS[test];
      if (!(words[node + NODE.index] < limit)) throw new MalformedTables("an unknown test or slot");
      const branches = [words[node + NODE.yes], words[node + NODE.no]];
      if (Math.max(...branches) >= node) throw new MalformedTables("a condition that loops");
      pending.push(...branches);
    }
  }
}

/**
 * Proves that every walk of these tables ends and stays inside them. All runs' tables share one array
 * in the kernel, so a stray offset would read another user's policy. Returns the gates that they move.
 */
export function validateTables(words: Uint32Array): number[] {
  const validator = new Validator(words);
  validator.run();
  return [...validator.gates];
}
