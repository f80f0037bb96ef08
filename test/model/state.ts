import type { Site } from "../../src/compile/layer.ts";
import type { Operation } from "../../src/evaluate/operation.ts";
import type { Policy } from "../../src/policy/policy.ts";
import type { Act } from "./acts.ts";

/** An operation that was allowed. The model keeps them all, and works everything out from them again each time. */
export interface Deed {
  time: number;
  operation: Operation;
  acts: Act[];
  /** The commands that its process and that one's ancestors had run. */
  lineage: Deed[];
  harness: boolean;
  /** For a command: when and how its process ended. */
  ended?: { time: number; status: number };
}

export interface Layer {
  id: number;
  policy: Policy;
  site: Site;
  history: Deed[];
  /** Unused `--once` approvals, by rule name. */
  approvals: string[];
}

export interface Domain {
  parent?: Domain;
  layers: Layer[];
}

export interface Process {
  domain: Domain;
  harness: boolean;
  lineage: Deed[];
  /** The commands that it ran itself. */
  ran: Deed[];
  /** The files that it created. */
  made: string[];
  /** Both hold names with their layer's id, as `qualified` gives them. */
  labels: Set<string>;
  approved: Set<string>;
}

export const qualified = (layer: Layer, name: string) => `${layer.id}:${name}`;

export const stackOf = (domain?: Domain): Layer[] => (domain ? [...stackOf(domain.parent), ...domain.layers] : []);

export function stanceOf({ site, policy }: Layer, restricts: boolean) {
  return { site, restricts, trusts: policy.trusts.filter(({ kind }) => kind === "exec").map(({ pattern }) => pattern) };
}
