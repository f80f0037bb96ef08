import { LIMITS } from "../policy/limits.ts";
import type { Span } from "../policy/policy.ts";
import { Automaton, type Effort } from "./automaton.ts";
import type { Piece } from "./pieces.ts";
import { type Emit, type Entry, Trie } from "./trie.ts";
import type { Workload } from "./workload.ts";
import { tooComplex, type Writer } from "./writer.ts";

/** An automaton may have this many states for each node of its patterns, and this many more. */
const STATES_PER_NODE = 3;
const SPARE_STATES = 1500;
/** What a pattern that stands alone may take. */
const LONE_STATES = 20_000;
const MOST_EFFORT = 6_000_000;
/** The work of adding a pattern and each of its loops, and that of each node and each set of bytes that it is the first to need. */
const WORK = { entry: 6, loop: 2, node: 6, set: 256 };

/** A set of patterns over one kind of input. It becomes one automaton, or several where one would blow up. */
export class Machine {
  readonly entries: Entry[] = [];
  /** It grows with the entries, so that a list that cannot fit is refused part of the way through. */
  private trie: Trie | undefined;
  private automata: number[] | undefined;

  constructor(
    private readonly workload: Workload,
    private readonly beneath = false,
  ) {}

  add(pieces: Piece[], emit: Emit, span?: Span): void {
    const entry = { pieces, emit, span };
    this.entries.push(entry);
    this.trie ??= new Trie([]);
    const before = workOf(this.trie);
    this.trie.add(entry);
    let work = WORK.entry + workOf(this.trie) - before;
    for (const piece of pieces) {
      if (typeof piece === "string") work += piece.length >> 3;
      else work += "choices" in piece ? WORK.node * piece.choices.length : WORK.loop;
    }
    this.workload.spend(work, span);
  }

  /** Returns the offsets of its automata. */
  write(writer: Writer, effort: Effort): number[] {
    if (!this.automata) {
      this.automata = [];
      if (this.entries.length) this.writePart(this.entries, writer, effort, this.automata);
    }
    return this.automata;
  }

  /** A function of its own, so that an automaton that was given up is freed before its parts are tried. */
  private writeWhole(entries: Entry[], writer: Writer, effort: Effort): number | undefined {
    const trie = this.trie ?? new Trie(entries);
    this.trie = undefined;
    const automaton = new Automaton(trie, effort);
    effort.spent += trie.size;
    const most = entries.length === 1 ? LONE_STATES : SPARE_STATES + STATES_PER_NODE * trie.size;
    return automaton.build(most, MOST_EFFORT) ? automaton.write(writer, this.beneath, culprit(entries)) : undefined;
  }

  private writePart(entries: Entry[], writer: Writer, effort: Effort, automata: number[]): void {
    const whole = automata.length < LIMITS.shards ? this.writeWhole(entries, writer, effort) : undefined;
    if (whole !== undefined) {
      automata.push(whole);
      return;
    }
    if (entries.length === 1 || automata.length >= LIMITS.shards || effort.spent > MOST_EFFORT)
      throw tooComplex(culprit(entries));
    // What multiplies states is a wildcard that stays alive beside other patterns, so those are set apart first.
    const simple = entries.filter((entry) => wildcardRuns(entry) < 2);
    const mixed = simple.length > 0 && simple.length < entries.length;
    const half = entries.length >> 1;
    const parts = mixed
      ? [simple, entries.filter((entry) => wildcardRuns(entry) >= 2)]
      : [entries.slice(0, half), entries.slice(half)];
    for (const part of parts) this.writePart(part, writer, effort, automata);
  }
}

const workOf = ({ size, sets }: Trie): number => size * WORK.node + sets.size * WORK.set;

/** How many runs of wildcards a pattern has, apart from one that it starts with. */
function wildcardRuns({ pieces }: Entry): number {
  const nonEmpty = pieces.filter((piece) => piece !== "");
  return (
    nonEmpty.filter((piece, at) => typeof piece !== "string" && typeof nonEmpty[at - 1] === "string").length +
    (nonEmpty[0] === "/" ? 0 : 1)
  );
}

function culprit(entries: Entry[]): Span | undefined {
  let worst: Entry | undefined;
  for (const entry of entries)
    if (entry.span?.line && (!worst || entry.pieces.length >= worst.pieces.length)) worst = entry;
  return worst?.span;
}
