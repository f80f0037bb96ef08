import type { Span } from "../policy/policy.ts";
import type { Fact } from "./formula.ts";
import { ANY_BYTE, type ByteSet, CONTINUATION, type Piece, SLASH } from "./pieces.ts";
import { tooComplex } from "./writer.ts";

/** Nearly every node becomes a row of the tables, so more would not fit, and would only cost memory first. */
const MOST_NODES = 200_000;

/** What reaching the end of a pattern does. */
export type Emit =
  /** `beneath`: renaming a folder counts if the pattern could match below it. */
  | { fact: Fact; needs?: Fact; beneath?: boolean }
  /** Of the steps that one input reaches, the highest rank is taken. */
  | { step: number; rank: number };

export interface Entry {
  pieces: Piece[];
  emit: Emit;
  span?: Span;
}

/** Deeper nodes than this are ordered by age alone, which keeps `order` a small integer. */
const DEEPEST = 63;
const DEPTH_SHIFT = 24;

export class Node {
  /** The nodes that one literal byte leads to form a list, through `sibling`. */
  child: Node | undefined = undefined;
  sibling: Node | undefined = undefined;
  sets: { set: ByteSet; to: Node }[] | undefined = undefined;
  /** Nodes that are alive whenever this one is. */
  free: Node[] | undefined = undefined;
  emits: Emit[] | undefined = undefined;
  /** The node after each kind of wildcard, so that patterns with a common start share it. */
  wildcards: Map<string, Node> | undefined = undefined;
  /** Only waits for the next `/`, on behalf of the node that it leads to. */
  waiting = false;

  constructor(
    /** Unique. It grows with the distance from the last loop, so the nodes that live longest come first. */
    readonly order: number,
    readonly byte: number,
  ) {}
}

const choiceKeys = new WeakMap<object, string>();

function keyOfChoices(piece: Extract<Piece, { choices: unknown }>): string {
  if (!choiceKeys.has(piece)) choiceKeys.set(piece, JSON.stringify(piece));
  return choiceKeys.get(piece) as string;
}

/** Patterns as one nondeterministic automaton. Sharing their starts keeps its sets of live nodes small. */
export class Trie {
  size = 0;
  readonly root = this.node(undefined);
  /** Which bytes have an edge of their own. */
  readonly literals = new Uint8Array(256);
  readonly sets = new Set<ByteSet>();

  constructor(entries: Entry[]) {
    for (const entry of entries) this.add(entry);
  }

  add({ pieces, emit, span }: Entry): void {
    if (this.size > MOST_NODES) throw tooComplex(span);
    let node = this.root;
    for (const piece of pieces) {
      node = typeof piece === "string" ? this.text(node, piece) : this.wildcard(node, piece);
    }
    node.emits ??= [];
    node.emits.push(emit);
  }

  private node(after: Node | undefined, byte = 0): Node {
    const depth = after ? Math.min((after.order >> DEPTH_SHIFT) + 1, DEEPEST) : 0;
    return new Node((depth << DEPTH_SHIFT) + this.size++, byte);
  }

  private text(from: Node, text: string): Node {
    let node = from;
    for (let at = 0; at < text.length; at++) {
      const byte = text.charCodeAt(at);
      let next = node.child;
      while (next && next.byte !== byte) next = next.sibling;
      if (!next) {
        next = this.node(node, byte);
        next.sibling = node.child;
        node.child = next;
        this.literals[byte] = 1;
      }
      node = next;
    }
    return node;
  }

  private edge(from: Node, set: ByteSet, to: Node): Node {
    from.sets ??= [];
    from.sets.push({ set, to });
    this.sets.add(set);
    return to;
  }

  private wildcard(from: Node, piece: Exclude<Piece, string>): Node {
    const key = "loop" in piece ? `*${piece.loop}` : "folders" in piece ? "/" : keyOfChoices(piece);
    from.wildcards ??= new Map();
    let to = from.wildcards.get(key);
    if (!to) {
      to = "choices" in piece ? this.choice(from, piece) : this.loop(from, "loop" in piece ? piece.loop : undefined);
      from.wildcards.set(key, to);
    }
    return to;
  }

  private choice(from: Node, { choices, tail }: Extract<Piece, { choices: unknown }>): Node {
    const to = this.node(from);
    for (const sets of choices) {
      sets.reduce((node, set, at) => this.edge(node, set, at === sets.length - 1 ? to : this.node(node)), from);
    }
    return tail ? this.edge(to, CONTINUATION, to) : to;
  }

  /** Without a set, the loop is over whole folders. */
  private loop(from: Node, set: ByteSet | undefined): Node {
    const loop = this.node(undefined);
    this.edge(loop, set ?? ANY_BYTE, loop);
    from.free ??= [];
    from.free.push(loop);
    if (set) return loop;
    loop.waiting = true;
    loop.child = this.node(loop, SLASH);
    from.free.push(loop.child);
    return loop.child;
  }
}

/** The emits of the patterns that go on from `start`, other than through a node that is alive along with it. */
export function emitsBeyond(start: Node): Emit[] {
  const emits: Emit[] = [];
  const pending = start.waiting ? [] : [start];
  const merges = new Set<Node>();
  const reach = (node: Node): void => {
    if (node.emits) for (const emit of node.emits) emits.push(emit);
    pending.push(node);
  };
  for (let node = pending.pop(); node; node = pending.pop()) {
    for (let next = node.child; next; next = next.sibling) reach(next);
    if (node.free && node !== start) for (const next of node.free) if (!next.waiting) reach(next);
    if (!node.sets) continue;
    for (const { to } of node.sets) if (!merges.has(to) && merges.add(to) && to !== node) reach(to);
  }
  return emits;
}
