import type { SlotIndexes } from "../../../compile/layer.ts";
import { MARK } from "../../../compile/layout.ts";
import type { Grant } from "../../engine.ts";
import { NOTE_KIND, SPACE } from "../abi.ts";
import { AMEND, AMENDMENT, ERASURE } from "../authority-abi.ts";
import { invoke, type RunState } from "./state.ts";

// A person's changes to a layer's state. Hooks write the same records, so the kernel makes each change in place.

function amend(state: RunState, layer: number, kind: number, slot: number, durationNs = 0n): void {
  const { result } = invoke(state.pins, "amend_layer", AMENDMENT, { run: state.id, layer, kind, slot, durationNs });
  if (result !== 0) throw new Error("the run has no such layer");
}

function erase(state: RunState, layer: number, slots: number[], marks: number[] = []): void {
  const labels = slots.reduce((mask, slot) => mask | (1n << BigInt(slot)), 0n);
  if (labels === 0n && !marks.some(Boolean)) return;
  if (labels) state.sweep("trails", (key) => (key & 0xffffff) === layer && slots.includes(key >>> 24));
  invoke(state.pins, "erase_bits", ERASURE, { run: state.id, layer, labels, marks });
}

export function approve(state: RunState, layer: number, slot: number, grant: Grant): void {
  if ("once" in grant) amend(state, layer, AMEND.approveOnce, slot);
  else amend(state, layer, AMEND.approveFor, slot, BigInt(grant.forMs) * 1_000_000n);
  state.advanceEpoch();
}

export function clearLabel(state: RunState, layer: number, slot: number): void {
  erase(state, layer, [slot]);
  state.advanceEpoch();
}

/** Forgets what a reloaded layer no longer declares. */
export function dropSlots(state: RunState, layer: number, { labels, gates, lineages, approvals }: SlotIndexes): void {
  const marks = new Uint32Array(MARK.size);
  const include = (first: number, slots: number[]): void => {
    for (const slot of slots) marks[first + (slot >> 5)] |= 1 << slot;
  };
  include(MARK.shield, labels);
  include(MARK.fresh, labels);
  include(MARK.lineage, lineages);
  include(MARK.approved, approvals);
  erase(state, layer, labels, [...marks]);
  for (const slot of approvals) amend(state, layer, AMEND.dropApproval, slot);
  for (const slot of gates) {
    amend(state, layer, AMEND.dropGate, slot);
    const notes = state.pins.map("notes");
    for (const kind of Object.values(NOTE_KIND)) notes.delete(state.key(layer, slot * 4 + kind, SPACE.note));
  }
  state.advanceEpoch();
}
