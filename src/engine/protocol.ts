import type { Bytes } from "../evaluate/operation.ts";
import type { Engine, EngineEvents } from "./engine.ts";

// Neither engine runs on the launcher's thread: the bpf engine has a root helper, and the seccomp engine a thread of
// its own. Both are reached by these messages. The launcher calls the methods of `Engine` by name, and the engine
// calls those of `EngineEvents`, so a new method or event needs no change here.

export interface Invocation {
  name: string;
  args: unknown[];
  /** Absent if no answer is wanted. */
  id?: number;
}

export interface Answer {
  /** The `id` of the invocation. A failure without one says that the engine can no longer serve the run. */
  answers?: number;
  value?: unknown;
  failure?: Failure;
}

export type Message = Invocation | Answer;

export interface Failure {
  message: string;
  /** Present for an `EngineUnavailable`. */
  unavailable?: { remedy?: string };
}

/** An invocation that does nothing. Its answer shows that the launcher has dealt with every event before it. */
export const BARRIER = "barrier";

/** What each engine does in the launcher. Every other method is passed on as it is called. */
export type LocalPart = Pick<Engine, "name" | "filter" | "govern" | "close">;
export type RemotePart = Omit<Engine, keyof LocalPart>;

/** Methods as the engine's side implements them. It has no event loop, so each returns its result at once. */
export type Served<Methods> = {
  [Name in keyof Methods]: Methods[Name] extends (...args: infer Args) => infer Result
    ? (...args: Args) => Awaited<Result>
    : never;
};

/** The seccomp engine's own event, which its part in the launcher handles: it calls a method of the tracer there. */
export type TraceEvent = [name: "onTrace", step: "follow" | "release" | "letInterrupt", tid: number, call: number];

/** The events whose answer an engine can wait for. The bpf engine's part in the launcher adds one of its own. */
export interface AskedEvents extends Omit<EngineEvents, "onFailure"> {
  /** Where the script that a process names in an interpreter's arguments really lies, if that is elsewhere. */
  onScript(pid: number, name: Bytes, cwd: Bytes): Promise<Bytes | undefined>;
}

type EventName = Exclude<keyof EngineEvents, "onFailure">;
/** The name of an event, then its arguments. */
export type EngineEvent<Name extends EventName = EventName> = Name extends unknown
  ? [Name, ...Parameters<EngineEvents[Name]>]
  : never;

/** JSON turns an undefined argument into null. */
export const argumentsOf = ({ args }: Invocation): unknown[] => args.map((arg) => arg ?? undefined);
