import type { Layer } from "../compile/layer.ts";
import type { ReasonReceiver } from "../feedback/reporter.ts";

// What a run needs of a known agent. src/agents implements it.

export interface ToolCall {
  id: string;
  tool: string;
  input: string;
}

/** Why an agent has called `actplane hook`, in terms that are the same for every agent. */
export type HookEvent =
  | { kind: "start" | "prompt" | "stop" }
  /** A tool call begins. `canTell` says whether this hook's reply reaches the model. */
  | { kind: "before"; call: ToolCall; canTell: boolean }
  /** The agent is about to ask the person whether a call of this tool may go ahead. */
  | { kind: "permission"; tool: string }
  /** A tool call has ended. `output` is what the model is sure to see of it. */
  | { kind: "after"; id: string; output: string };

/** Text that the hook passes on to the model, and to the person. */
export interface HookAnswer {
  model?: string;
  person?: string;
}

/** A `finish` rule that fired. */
export interface UnmetFinish {
  text: string;
  denies: boolean;
}

/** The run, as the process that called a hook sees it. */
export interface RunView {
  layers(): Layer[];
  /** Judges and logs the end of the caller's turn. */
  finish(): Promise<UnmetFinish[]>;
}

export interface Agent extends ReasonReceiver {
  onHook(event: HookEvent, run: RunView): Promise<HookAnswer>;
}

/** `session` is the one that the agent itself runs in. The paths of its own files begin with one of `statePrefixes`. */
export type ConnectAgent = (session: number, statePrefixes: string[]) => Promise<Agent>;
