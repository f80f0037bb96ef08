import type { LayerTables } from "../../../compile/layer.ts";
import type { Bytes, ObjectId } from "../../../evaluate/operation.ts";

// When several threads of the run do nothing but open files for reading, as in a search, the supervisor starts a
// round: reader threads take the calls from the listener, and answer those that meet no rule and move no label. They
// work from a copy of the state, which stays true because the supervisor ends the round before it does anything at all.

/** The first message to a reader thread. */
export interface Setup {
  listener: number;
  /** The write end of a pipe. A reader leaves each round by writing one notification to it, for the supervisor. */
  returned: number;
  root: Bytes;
  /** Shared by all the threads, and indexed by `CELL`. */
  cells: Int32Array;
}

/** Each later message. */
export interface Round {
  /** Absent if they are those of the last round. */
  layers?: LayerTables[];
  /** The threads whose calls may be answered, by id, each with its process's pid and `PROCESS` flags. */
  threads: Map<number, { pid: number; flags: number }>;
  labelled: Set<ObjectId>;
}

export const CELL = {
  /** How many readers have started. */
  started: 0,
  /** 1 from the start of a round until any thread ends it. */
  open: 1,
  /** How many readers are in the middle of a call. */
  busy: 2,
  /** How many calls they have answered in this round. */
  answered: 3,
  count: 4,
} as const;
