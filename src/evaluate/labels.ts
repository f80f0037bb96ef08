import { HEADER, MARK, PROCESS, TRAIL_HOPS, TRAIL_NAME_BYTES } from "../compile/layout.ts";
import type { Bytes, ObjectId } from "./operation.ts";
import type { Trail } from "./snapshot.ts";
import { hasBit, type Labels, type LayerState, type Process } from "./state.ts";

export const NO_LABELS: Labels = new Map();

export function baseName(path: Bytes): Bytes {
  return path.slice(path.lastIndexOf("/") + 1);
}

/** Adds a name to a trail. One that is full keeps its source and its latest names. */
export function extend(trail: Trail, name: Bytes): Trail {
  const hop = name.slice(0, TRAIL_NAME_BYTES - 1);
  if (!hop || trail.at(-1) === hop) return trail;
  return trail.length < TRAIL_HOPS ? [...trail, hop] : [trail[0] as Bytes, "", ...trail.slice(3), hop];
}

/** `into` with the labels of `from` that `passes` lets through. It is `into` itself when nothing is new. */
export function merge(into: Labels, from: Labels | undefined, name: Bytes, passes?: (slot: number) => boolean): Labels {
  let merged: Map<number, Trail> | undefined;
  for (const [slot, trail] of from ?? NO_LABELS) {
    if (into.has(slot) || (passes && !passes(slot))) continue;
    merged ??= new Map(into);
    merged.set(slot, extend(trail, name));
  }
  return merged ?? into;
}

export function without(labels: Labels, drops: (slot: number) => boolean): Labels {
  const kept = [...labels].filter(([slot]) => !drops(slot));
  return kept.length === labels.size ? labels : new Map(kept);
}

export function labelWord(labels: Labels, half: number): number {
  let word = 0;
  for (const slot of labels.keys()) if (slot >> 5 === half) word |= 1 << slot;
  return word >>> 0;
}

/** Moves labels between processes and objects, and can take the moves back. */
export class LabelFlow {
  private journal: [LayerState, Process | ObjectId, Labels | undefined][] | undefined;

  /** Runs `attempt`, and keeps the label moves that it made only if it returns true. */
  tentatively(attempt: () => boolean): boolean {
    const outer = this.journal;
    const journal: typeof outer = [];
    this.journal = journal;
    let keep = false;
    try {
      keep = attempt();
    } finally {
      this.journal = undefined;
      if (!keep)
        for (const [layer, holder, labels] of journal.reverse()) this.store(layer, holder, labels ?? NO_LABELS);
      else if (outer) for (const entry of journal) outer.push(entry);
      this.journal = outer;
    }
    return keep;
  }

  /** Runs `work` so that no attempt around it can take its moves back. */
  permanently<Result>(work: () => Result): Result {
    const outer = this.journal;
    this.journal = undefined;
    try {
      return work();
    } finally {
      this.journal = outer;
    }
  }

  /** Returns whether the holder's labels changed. */
  store(layer: LayerState, holder: Process | ObjectId, labels: Labels): boolean {
    const old = layer.labels.get(holder);
    if (labels === (old ?? NO_LABELS)) return false;
    this.journal?.push([layer, holder, old]);
    if (labels.size) layer.labels.set(holder, labels);
    else layer.labels.delete(holder);
    if (typeof holder !== "string" && holder.flags & PROCESS.harness) layer.labelledAgents.add(holder);
    return true;
  }

  /** The process reads the object. Returns whether it gained a label. */
  moveOnRead(process: Process, object: ObjectId): boolean {
    let gained = false;
    for (const layer of process.domain.stack) {
      const words = layer.marks.get(process)?.words;
      const unshielded = (slot: number): boolean => !hasBit(words, MARK.shield, slot);
      const labels = merge(
        layer.labels.get(process) ?? NO_LABELS,
        layer.labels.get(object),
        process.program,
        unshielded,
      );
      gained = this.store(layer, process, labels) || gained;
    }
    return gained;
  }

  /** The process writes the object, which a trail will call `name`. Returns whether the object gained a label. */
  moveOnWrite(process: Process, object: ObjectId, kind: "file" | "stream", name: Bytes): boolean {
    let gained = false;
    for (const layer of process.domain.stack) {
      const own = layer.labels.get(process);
      if (!own) continue;
      const mask = kind === "file" ? HEADER.fileLabels : HEADER.streamLabels;
      const travels = (slot: number): boolean => hasBit(layer.walker.words, mask, slot);
      const labels = merge(layer.labels.get(object) ?? NO_LABELS, own, baseName(name), travels);
      gained = this.store(layer, object, labels) || gained;
    }
    return gained;
  }
}
