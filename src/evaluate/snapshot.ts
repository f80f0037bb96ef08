import type { Bytes } from "./operation.ts";

/** Something that moved a gate. */
export interface GateNote {
  timeMs: number;
  /** The name of the program that did it. */
  actor: Bytes;
  /** As a firing's target. */
  target: Bytes;
}

export interface GateState {
  /** `failed`: the latest command to finish had the wrong exit status. */
  state: "never" | "open" | "stale" | "failed";
  /** When it last opened or failed. */
  settled?: GateNote;
  /** The exit status of a failed command, or -1 after a signal. */
  status?: number;
  /** The latest `since` event. */
  staled?: GateNote;
  /** The latest command that would have opened it, had the run not written the program. */
  refused?: GateNote;
}

export interface ApprovalState {
  /** Unused `--once` approvals. */
  tokens: number;
  untilMs: number;
}

/** The names that a label passed through, from its source. A gap in a long trail is one empty name. */
export type Trail = Bytes[];

export interface LayerSnapshot {
  id: number;
  /** The process's words, as `MARK` in the table layout describes them. */
  marks: number[];
  /** By slot, for the labels that the process has. */
  trails: Record<number, Trail>;
  /** The slots of the labels that the agent's own process has. It may be left out for a process that has none. */
  agentLabels?: number[];
  /** By slot. A gate that nothing has moved may be missing. */
  gates: Record<number, GateState>;
  approvals: Record<number, ApprovalState>;
}

/** All the state that decides a process's next operation, as plain data. */
export interface Snapshot {
  harness: boolean;
  /** The process's stack, outermost first. */
  layers: LayerSnapshot[];
}

export const layerStateIn = ({ layers }: Snapshot, layer: number): LayerSnapshot | undefined =>
  layers.find(({ id }) => id === layer);
