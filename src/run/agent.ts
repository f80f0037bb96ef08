import type { Layer } from "../compile/layer.ts";
import type { Question } from "../engine/engine.ts";
import { type ToolUse, toolRuleOf } from "../evaluate/tool-calls.ts";
import type { ReasonReceiver } from "../feedback/reporter.ts";
import { Refusal } from "../text/refusal.ts";

// What a run needs of a known agent. src/agents implements it.

export interface ToolCall {
  id: string;
  tool: string;
  input: string;
}

/** Why an agent has called `actplane hook`, in terms that are the same for every agent. */
export type HookEvent =
  | { kind: "start" | "stop" }
  /** With `afterStart`, this agent reports its start first, unless it reports no tool calls either. */
  | { kind: "prompt"; afterStart?: boolean }
  /** A tool call begins. `canTell` says whether this hook's reply reaches the model. */
  | { kind: "before"; call: ToolCall; use: ToolUse; canTell: boolean }
  /** The agent is about to ask the person whether a call of this tool may go ahead. */
  | { kind: "permission"; tool: string }
  /** A tool call has ended. `output` is what the model is sure to see of it. */
  | { kind: "after"; id: string; output: string };

/** Text that the hook passes on to the model, and to the person. */
export interface HookAnswer {
  model?: string;
  person?: string;
  /** The tool call must not be made, for this reason. */
  refusal?: string;
}

/** A `finish` or `tool` rule that fired. */
export interface Fired {
  text: string;
  denies: boolean;
}

/** The run, as the process that called a hook sees it. */
export interface RunView {
  layers(): Layer[];
  /** Judges and logs the end of the caller's turn. */
  finish(): Promise<Fired[]>;
  /** Judges and logs a tool call that is about to be made. */
  callTool(use: ToolUse): Promise<Fired[]>;
}

/** An exec that waits for the supervisor, because the program is a known agent's. */
export interface AgentExec extends Pick<Question, "actor" | "command"> {
  topic: { name: string };
}

export interface Agent extends ReasonReceiver {
  /** A wrapper can go on after the agent that it started. */
  hasEnded(): boolean;
  /** Whether the agent writes this file in place only for itself, and never for its model. */
  writesForItself(path: string): boolean;
  onHook(event: HookEvent, run: RunView): Promise<HookAnswer>;
}

/** `session` is the one that the agent itself runs in. The paths of its own files begin with one of `statePrefixes`. */
export type ConnectAgent = (session: number, statePrefixes: string[]) => Promise<Agent>;

/** For where an agent's hooks will not run: a rule that rests on them is refused, and not skipped. */
export function refuseToolRule(layers: Pick<Layer, "policy" | "audit">[], cause: string, remedy?: string): void {
  const rule = toolRuleOf(layers);
  if (rule) throw new Refusal(`rule ${rule} is about a tool, so it rests on the agent's hooks, and ${cause}`, remedy);
}
