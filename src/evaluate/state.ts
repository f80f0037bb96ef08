import type { LayerTables } from "../compile/layer.ts";
import { HEADER, MARK } from "../compile/layout.ts";
import type { Bytes, ObjectId } from "./operation.ts";
import type { ApprovalState, GateNote, GateState, Trail } from "./snapshot.ts";
import { Walker } from "./walker.ts";

/** What a trigger asks for. */
export interface Action {
  kind: number;
  argument: number;
  detail: number;
  /** What the operation was about when the trigger fired. */
  target: Bytes;
  /** For a label: the file or socket that gains it, and whether the process does not. */
  object?: { id: ObjectId | undefined; folder: boolean; alone: boolean };
}

/** A command that moves gates, from its start to its exit. */
export interface Job {
  /** For each gate that it can open: the gate's `writes` at its start, plus those it made itself. */
  bases: Map<number, number>;
  atExit: Action[];
  actor: Bytes;
}

export interface Marks {
  /** Laid out as `MARK`. Labels are kept apart, with their trails. */
  words: Uint32Array;
  /** The jobs that the process is part of, and those that end with it. */
  jobs: Job[];
  owned: Job[];
  /**
   * The relaxing actions of a `#!/usr/bin/env` script. They wait until its interpreter is seen not to be the run's
   * work.
   */
  deferred: Action[];
}

/** The trail of each label, by slot. Never changed in place, so holders share them. */
export type Labels = ReadonlyMap<number, Trail>;

export interface Gate extends Omit<GateState, "state"> {
  /** Counts `since` events. The gate is open while `passed` equals it. */
  writes: number;
  passed?: number;
  /** The running command that opened it. */
  by?: Job;
}

interface Approval extends ApprovalState {
  /** The one file that a known agent's own process is approved for. */
  target?: Bytes;
}

export class Process {
  /** The latest files that it created. */
  drafts: ObjectId[] = [];

  constructor(
    public domain: Domain,
    /** `PROCESS` bits. */
    public flags: number,
    /** The name of the program that it runs. */
    public program: Bytes,
  ) {}
}

export class LayerState {
  readonly id: number;
  walker: Walker;
  readonly marks = new Map<Process, Marks>();
  readonly labels = new Map<Process | ObjectId, Labels>();
  /** The agent's own processes, once they have had a label. */
  readonly labelledAgents = new Set<Process>();
  readonly gates = new Map<number, Gate>();
  readonly approvals = new Map<number, Approval>();

  constructor(tables: LayerTables) {
    this.id = tables.id;
    this.walker = new Walker(tables.words);
  }

  get uses(): number {
    return this.walker.at(HEADER.uses);
  }

  marksOf(process: Process): Marks {
    let marks = this.marks.get(process);
    if (!marks) {
      marks = { words: new Uint32Array(MARK.size), jobs: [], owned: [], deferred: [] };
      this.marks.set(process, marks);
    }
    return marks;
  }

  gate(slot: number): Gate {
    let gate = this.gates.get(slot);
    if (!gate) {
      gate = { writes: 0 };
      this.gates.set(slot, gate);
    }
    return gate;
  }
}

export class Domain {
  /** Its own layers: those it was launched with, then those it added. */
  readonly layers: LayerState[] = [];
  readonly added = new Set<LayerState>();
  readonly children: Domain[] = [];
  /** Every layer that binds it, outermost first. */
  stack: LayerState[] = [];

  constructor(
    readonly id: number,
    readonly parent?: Domain,
  ) {}

  restack(): void {
    this.stack = [...(this.parent?.stack ?? []), ...this.layers];
    for (const child of this.children) child.restack();
  }

  get deepestStack(): number {
    return this.children.reduce((most, child) => Math.max(most, child.deepestStack), this.stack.length);
  }
}

export const note = (actor: Bytes, target: Bytes): GateNote => ({ timeMs: Date.now(), actor, target });

export function hasBit(words: Uint32Array | undefined, firstWord: number, bit: number): boolean {
  return Boolean((words?.[firstWord + (bit >> 5)] ?? 0) & (1 << bit));
}

export function setBit(words: Uint32Array, firstWord: number, bit: number): void {
  (words[firstWord + (bit >> 5)] as number) |= 1 << bit;
}

export function clearBit(words: Uint32Array, firstWord: number, bit: number): void {
  (words[firstWord + (bit >> 5)] as number) &= ~(1 << bit);
}
