import type { Policy } from "../policy/policy.ts";
import type { HookAnswer, HookEvent } from "../run/agent.ts";
import type { ShownApproval } from "../run/approvals/pending.ts";
import type { Planned } from "../run/predict.ts";

/** What a supervisor can be asked, and what it answers. A `string` is text for a person or a model. */
interface Protocol {
  /** The labels that a new layer of the caller would inherit, and a number to call it by. */
  labels: { ask: object; answer: { labels: string[]; nextLayer: number } };
  /** Moves the caller into a new child domain. The caller reads the policy: the supervisor opens no file for it. */
  enter: {
    /** `agentState` is there for a known agent: how the paths of its state begin. */
    ask: { policy?: Policy; files: string[]; cwd: string; audit: boolean; argv: string[]; agentState?: string[] };
    answer: { domain: number; launchLine: string };
  };
  /** Ends what is left in a child domain of the caller's. */
  leave: { ask: { domain: number }; answer: { unmet: string[]; summary: string } };
  add: { ask: { policy: Policy }; answer: string };
  remove: { ask: { rule: string }; answer: string };
  /** Approves a rule for whatever needs it next, or for a time. */
  approve: { ask: { rule: string; forMs?: number }; answer: string };
  requests: { ask: object; answer: ShownApproval[] };
  /** Grants or refuses the pending approval with this number. */
  answer: { ask: { number: number; approves: boolean }; answer: string };
  overview: { ask: object; answer: { requests: ShownApproval[]; programs: string[]; state: string[] } };
  clear: { ask: { label: string }; answer: string };
  reload: { ask: object; answer: string };
  /** The rules that bind the caller. */
  rules: { ask: object; answer: string };
  status: { ask: object; answer: string };
  /** The last violation, or what would happen to a command now. */
  why: { ask: { exec?: Planned }; answer: string };
  log: { ask: object; answer: { id: string; log: string } };
  /** An agent's hook. */
  hook: { ask: { event: HookEvent }; answer: HookAnswer };
}

export type MessageName = keyof Protocol;
export type ControlMessage<C extends MessageName> = { command: C } & Protocol[C]["ask"];
export type Answer<C extends MessageName> = Protocol[C]["answer"];

export type Reply<Value> = { value: Value } | { refused: string; remedy?: string };
