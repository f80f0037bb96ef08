import type { Layer } from "../compile/layer.ts";
import type { Ask, Firing } from "./operation.ts";

/** The clause that fires if an ask about `loses-work`, `sets-program` or a listed socket is answered against it. */
export function supposedFiring({ topic: index, op, target }: Omit<Ask, "layer">, layer: Layer): Firing | undefined {
  const topic = layer.topics[index];
  if (topic?.kind === "listener" && topic.isListed)
    return { layer: layer.id, clause: topic.clause, effect: "block", denies: topic.denies, op, target };
  if (topic?.kind !== "examined") return undefined;
  const { clause, approvable } = topic;
  const effect = layer.clauses[clause]?.effect ?? "block";
  return { layer: layer.id, clause, effect, denies: effect !== "notify" && !layer.audit, op, target, approvable };
}
