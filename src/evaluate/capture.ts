import { MARK, PROCESS } from "../compile/layout.ts";
import { LIMITS } from "../policy/limits.ts";
import { describeGate, restoreGate } from "./gates.ts";
import { type LabelFlow, labelWord, NO_LABELS } from "./labels.ts";
import type { Ruling } from "./ruling.ts";
import type { LayerSnapshot, Snapshot } from "./snapshot.ts";
import type { Process } from "./state.ts";

/** With rulings, the labels are those that their operation would bring. */
export function takeSnapshot(process: Process, rulings?: Ruling[]): Snapshot {
  const layers = process.domain.stack.map((layer): LayerSnapshot => {
    const ruling = rulings?.find((each) => each.layer === layer);
    const labels = ruling?.labelsAfter(ruling.actions) ?? layer.labels.get(process) ?? NO_LABELS;
    const marks = [...(layer.marks.get(process)?.words ?? new Uint32Array(MARK.size))];
    marks.splice(MARK.labels, 2, labelWord(labels, 0), labelWord(labels, 1));
    const gates = [...layer.gates].map(([slot, gate]) => [slot, describeGate(gate)]);
    const approvals = [...layer.approvals].map(([slot, { tokens, untilMs }]) => [slot, { tokens, untilMs }]);
    const [trails, byGate, byApproval] = [[...labels], gates, approvals].map(Object.fromEntries);
    const agentLabels = [...layer.labelledAgents].flatMap((agent) => [...(layer.labels.get(agent)?.keys() ?? [])]);
    return { id: layer.id, marks, trails, agentLabels, gates: byGate, approvals: byApproval };
  });
  return { harness: Boolean(process.flags & PROCESS.harness), layers };
}

/** Puts a process, and the layers that bind it, in the state that a snapshot describes. */
export function restoreSnapshot(snapshot: Snapshot, process: Process, flow: LabelFlow): void {
  for (const { id, marks, trails, gates, approvals } of snapshot.layers) {
    const layer = process.domain.stack.find((each) => each.id === id);
    if (!layer) continue;
    layer.marksOf(process).words.set(marks);
    const held = [...Array(LIMITS.labels).keys()].filter((slot) => (marks[slot >> 5] ?? 0) & (1 << slot));
    flow.store(layer, process, new Map(held.map((slot) => [slot, trails[slot] ?? []])));
    for (const [slot, gate] of Object.entries(gates)) layer.gates.set(Number(slot), restoreGate(gate));
    for (const [slot, approval] of Object.entries(approvals)) layer.approvals.set(Number(slot), { ...approval });
  }
}
