import type { Layer } from "../compile/layer.ts";
import { matchesAnyWord } from "../compile/pieces.ts";
import type { ToolEvent } from "../policy/policy.ts";
import { type Firing, toBytes } from "./operation.ts";

/** A call of one of an agent's tools, as its hook reports it. */
export interface ToolUse {
  /** The agent's own name for the tool first, then each `mcp__SERVER__TOOL` that this name can stand for. */
  names: string[];
  /** Its arguments, as `NAME=VALUE`. */
  entries: string[];
}

function matchesTool({ names: { include, except }, with: entries }: ToolEvent, use: ToolUse): boolean {
  return (
    matchesAnyWord(include, use.names) &&
    !matchesAnyWord(except, use.names) &&
    entries.every((pattern) => matchesAnyWord([pattern], use.entries))
  );
}

/**
 * The tables hold the conditions of `finish` and `tool` clauses in one list, and nothing of a tool's names. Of what fired
 * there, this keeps the clauses about the tool call, or without one, those about finishing.
 */
export function hookFirings(firings: Firing[], layerOf: (id: number) => Layer | undefined, use?: ToolUse): Firing[] {
  return firings.flatMap((firing) => {
    const event = layerOf(firing.layer)?.clauses[firing.clause]?.clause.event;
    if (event?.op !== "tool") return use ? [] : firing;
    return use && matchesTool(event, use) ? { ...firing, op: "tool", target: toBytes(use.names[0] ?? "") } : [];
  });
}

/** The first enforced rule that rests on an agent's hooks. */
export const toolRuleOf = (layers: Pick<Layer, "policy" | "audit">[]): string | undefined =>
  layers
    .flatMap(({ policy, audit }) => (audit ? [] : policy.rules))
    .find(({ clauses }) => clauses.some(({ event }) => event.op === "tool"))?.name;
