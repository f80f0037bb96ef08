import type { Layer } from "../compile/layer.ts";
import type { Actor } from "../engine/engine.ts";
import { Monitor } from "../evaluate/monitor.ts";
import type { Firing } from "../evaluate/operation.ts";
import type { Snapshot } from "../evaluate/snapshot.ts";
import { hookFirings, type ToolUse } from "../evaluate/tool-calls.ts";
import type { Reason } from "../feedback/reason.ts";
import { withoutTokens } from "./approvals/approvals.ts";
import type { Run } from "./run.ts";

const hasToolClause = ({ policy }: Layer): boolean =>
  policy.rules.some(({ clauses }) => clauses.some(({ event }) => event.op === "tool"));

function firingsIn(snapshot: Snapshot, layers: Layer[], use: ToolUse): Firing[] {
  const { monitor, process } = Monitor.restore(layers, snapshot);
  const layerOf = (id: number): Layer | undefined => layers.find((layer) => layer.id === id);
  return hookFirings(monitor.judge(process, { op: "finish" }).firings, layerOf, use);
}

function withEveryApproval(snapshot: Snapshot, layers: Layer[]): Snapshot {
  const approvalsOf = (id: number) =>
    layers.find((layer) => layer.id === id)?.slots.approvals.map((_, slot) => [slot, { tokens: 0, untilMs: Infinity }]);
  return {
    ...snapshot,
    layers: snapshot.layers.map((layer) => ({ ...layer, approvals: Object.fromEntries(approvalsOf(layer.id) ?? []) })),
  };
}

/** Judges and logs a tool call that an agent's hook reports. `actor` is the hook. */
export async function judgeToolCall(run: Run, actor: Actor, use: ToolUse): Promise<Reason[]> {
  const { tree, engine, reporter } = run.parts;
  const layers = run.layersOf(tree.domain(actor.domain));
  if (!layers.some(hasToolClause)) return [];
  // The hook is a child of the agent, and it is the agent that makes the call.
  const state = { ...(await engine.snapshot(actor.pid)), harness: actor.domain === tree.root.id };
  const snapshot = withoutTokens(state);
  const evenIfApproved = firingsIn(withEveryApproval(snapshot, layers), layers, use);
  const fired = firingsIn(snapshot, layers, use).map((firing) => ({
    ...firing,
    approvable: !evenIfApproved.some(({ layer, clause }) => layer === firing.layer && clause === firing.clause),
  }));
  // An agent gives up on a hook that waits for a person, and then makes the call.
  const firings = await run.approvals.settle({ actor, snapshot: state }, fired, { mayWait: false });
  run.approvals.noteDenials(actor, firings);
  const reasons = reporter.word({ kind: "rules", actor, firings, snapshot, kills: false });
  for (const reason of reasons) reporter.record(reason, actor);
  return reasons;
}
