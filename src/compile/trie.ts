import type { Span } from "../policy/policy.ts";
import type { Fact } from "./formula.ts";
import { ANY_BYTE, type ByteSet, CONTINUATION, type Piece } from "./pieces.ts";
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

export class Node {
  bytes?: Map<number, Node>;
  sets?: [ByteSet, Node][];
  /** Nodes that are alive whenever this one is. */
  free?: Node[];
  emits?: Emit[];
  /** The node after each kind of wildcard, so that patterns with a common start share it. */
  wildcards?: Map<string, Node>;
  /** Only waits for the next `/`, on behalf of the node that it leads to. */
  waiting = false;
  constructor(readonly id: number) {}
}

/** Patterns as one nondeterministic automaton. Sharing their starts keeps its sets of live nodes small. */
export class Trie {
  readonly nodes: Node[] = [];
  readonly root = this.node();
  readonly literals = new Set<number>();
  readonly sets = new Set<ByteSet>();

  constructor(entries: Entry[]) {
    for (const { pieces, emit, span } of entries) {
      if (this.nodes.length > MOST_NODES) throw tooComplex(span);
      let node = this.root;
      for (const piece of pieces)
        node = typeof piece === "string" ? this.text(node, piece) : this.wildcard(node, piece);
      node.emits ??= [];
      node.emits.push(emit);
    }
  }

  private node(): Node {
    const node = new Node(this.nodes.length);
    this.nodes.push(node);
    return node;
  }

  private text(from: Node, text: string): Node {
    let node = from;
    for (let at = 0; at < text.length; at++) {
      const byte = text.charCodeAt(at);
      node.bytes ??= new Map();
      let next = node.bytes.get(byte);
      if (!next) {
        next = this.node();
        node.bytes.set(byte, next);
        this.literals.add(byte);
      }
      node = next;
    }
    return node;
  }

  private edge(from: Node, set: ByteSet, to: Node): Node {
    from.sets ??= [];
    from.sets.push([set, to]);
    this.sets.add(set);
    return to;
  }

  private wildcard(from: Node, piece: Exclude<Piece, string>): Node {
    const key = "loop" in piece ? `*${piece.loop}` : "folders" in piece ? "/" : JSON.stringify(piece);
    from.wildcards ??= new Map();
    const known = from.wildcards.get(key);
    if (known) return known;
    const to = this.node();
    from.wildcards.set(key, to);
    if ("choices" in piece) {
      for (const sets of piece.choices) {
        sets.reduce((node, set, at) => this.edge(node, set, at === sets.length - 1 ? to : this.node()), from);
      }
      return piece.tail ? this.edge(to, CONTINUATION, to) : to;
    }
    from.free ??= [];
    from.free.push(to);
    if ("loop" in piece) return this.edge(to, piece.loop, to);
    const waiting = this.node();
    waiting.waiting = true;
    from.free.push(this.edge(waiting, ANY_BYTE, waiting));
    return this.edge(waiting, "//", to);
  }
}

/** The emits of the patterns that go on from `start`, other than through a node that is alive along with it. */
export function emitsBeyond(start: Node): Emit[] {
  const seen = new Set<Node>();
  const follow = (node: Node): void => {
    for (const next of node.bytes?.values() ?? []) seen.add(next);
    for (const [, next] of node.sets ?? []) seen.add(next);
  };
  if (!start.waiting) follow(start);
  const emits: Emit[] = [];
  for (const node of seen) {
    for (const emit of node.emits ?? []) emits.push(emit);
    for (const next of node.free ?? []) seen.add(next);
    follow(node);
  }
  return emits;
}
