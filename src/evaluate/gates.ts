import { ACTION, DETAIL, JOB_DEPTH } from "../compile/layout.ts";
import type { Ask } from "./operation.ts";
import type { GateState } from "./snapshot.ts";
import { type Action, type Gate, type Job, type LayerState, note, type Process } from "./state.ts";

export function isOpen(gate: Gate | undefined): boolean {
  return gate !== undefined && gate.passed === gate.writes;
}

export function describeGate(gate: Gate): GateState {
  const { settled, status, staled, refused } = gate;
  const state = !settled ? "never" : gate.passed === undefined ? "failed" : isOpen(gate) ? "open" : "stale";
  return { state, settled, status, staled, refused };
}

export function restoreGate({ state, ...notes }: GateState): Gate {
  return { ...notes, writes: state === "stale" ? 1 : 0, passed: state === "open" || state === "stale" ? 0 : undefined };
}

/** Counts a `since` event. `jobs` are the gate commands that caused it, for which the gate does not go stale. */
function makeStale(layer: LayerState, action: Action, actor: string, jobs: Job[]): void {
  const gate = layer.gate(action.argument);
  let own = false;
  gate.writes++;
  for (const job of jobs) {
    const base = job.bases.get(action.argument);
    if (base === undefined) continue;
    own = true;
    job.bases.set(action.argument, base + 1);
    if (gate.by === job && gate.passed !== undefined) gate.passed++;
  }
  // A command's own output must not hide the edit that really made the gate stale.
  if (!own || !gate.staled) gate.staled = note(actor, action.target);
}

/** Applies an allowed operation's gate actions. Gates go stale first, so that one which it also opens ends up open. */
export function moveGates(
  layer: LayerState,
  process: Process,
  actions: Action[],
  op: "exec" | "write" | "other",
): void {
  const job: Job = { bases: new Map(), atExit: [], actor: process.program };
  const jobs = op === "write" ? (layer.marks.get(process)?.jobs ?? []) : [];
  for (const action of actions) {
    if (action.detail & DETAIL.atExit) job.atExit.push(action);
    else if (action.kind === ACTION.stale) makeStale(layer, action, process.program, jobs);
    else if (action.kind === ACTION.refuse) layer.gate(action.argument).refused = note(process.program, action.target);
  }
  for (const action of actions) {
    if (action.kind !== ACTION.open) continue;
    const gate = layer.gate(action.argument);
    if (op === "exec") job.bases.set(action.argument, gate.writes);
    if (action.detail & DETAIL.atExit) continue;
    Object.assign(gate, { passed: gate.writes, by: job, settled: note(process.program, action.target) });
    gate.refused = gate.status = undefined;
  }
  if (!job.bases.size && !job.atExit.length) return;
  const marks = layer.marksOf(process);
  marks.jobs = [...marks.jobs, job].slice(-JOB_DEPTH);
  marks.owned.push(job);
}

/** Settles the gates of a command that ended. Returns whether the supervisor must look for worktrees. */
export function finishJob(layer: LayerState, job: Job, status: number): boolean {
  const due = job.atExit.filter((action) => (action.detail & DETAIL.statusMask) === status);
  for (const action of due) if (action.kind === ACTION.stale) makeStale(layer, action, job.actor, [job]);
  for (const action of job.atExit) {
    if (action.kind !== ACTION.open || !job.bases.has(action.argument)) continue;
    const passed = due.some(({ kind, argument }) => kind === ACTION.open && argument === action.argument);
    Object.assign(layer.gate(action.argument), {
      passed: passed ? job.bases.get(action.argument) : undefined,
      status: passed ? undefined : status,
      settled: note(job.actor, action.target),
      by: undefined,
      refused: undefined,
    });
  }
  job.bases.clear();
  return job.atExit.some((action) => action.kind === ACTION.sync);
}

export const asksAtExit = (layer: LayerState, job: Job): Ask[] =>
  job.atExit
    .filter(({ kind }) => kind === ACTION.ask)
    .map(({ argument, target, detail }) => ({
      layer: layer.id,
      topic: argument,
      op: "exec",
      target,
      ...(detail & DETAIL.unawaited && { unawaited: true }),
    }));
